// The two small kernels that surround a tensor-core attention kernel. One clears its counter of
// tiles. The other joins the partial results of the rows whose keys it has split into pieces.
//
// A team of lanes joins four neighbouring elements of a row, and each lane of it takes up to eight
// pieces. The pieces are always added in the same order, so a call gives the same bits each time.
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 128;
constexpr int kLanePieces = kMostPieces / kWarpSize;
// The pieces' shares add up to this, which keeps their sum finite however large the values.
constexpr float kAllShares = 0.25F;

// A kernel and not a memset, since the kernel after it can then start early.
__global__ void clear_kernel(const __grid_constant__ Pending<ScratchHeader*> pending) {
  let_next_kernel_start();
  pending.wait()->drawn_tiles = 0;
}

// The lanes of a team lie `spacing` apart.
template <class Combine>
__device__ float combine_in_team(float value, int spacing, Combine combine) {
  for (int step = spacing; step < kWarpSize; step *= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// A whole warp calls this. A team that has nothing to join passes a row of no pieces.
__device__ void join_quad(const TensorCoreCall& p, const SplitRow& row, int dim, int spacing) {
  const auto team_sum = [&](float value) {
    return combine_in_team(value, spacing, [](float a, float b) { return a + b; });
  };
  const AttentionScratch& scratch = p.sharing.scratch;
  const int first_piece = lane_in_warp() / spacing;
  const int team_lanes = kWarpSize / spacing;
  SoftmaxState states[kLanePieces];
  float4 sums[kLanePieces];
  float highest = -INFINITY;
#pragma unroll
  for (int i = 0; i < kLanePieces; ++i) {
    states[i] = {.base = -INFINITY};
    sums[i] = {};
    if (const int piece = first_piece + i * team_lanes; piece < row.pieces) {
      const int partial = row.first_partial + piece;
      states[i] = scratch.states[partial];
      sums[i] = *reinterpret_cast<const float4*>(scratch.sums + partial * p.problem.v.size + dim);
    }
  }
#pragma unroll
  for (const SoftmaxState& state : states) highest = fmaxf(highest, state.base);
  highest = combine_in_team(highest, spacing, [](float a, float b) { return fmaxf(a, b); });

  const float base = highest == -INFINITY ? 0 : highest;
  float weights[kLanePieces];
  float total = 0;
#pragma unroll
  for (int i = 0; i < kLanePieces; ++i) {
    weights[i] = two_to_the(fmaf(states[i].base - base, p.scale.rate, states[i].damping));
    total += weights[i] * states[i].total;
  }
  total = team_sum(total);

  const float share = row.sees_keys ? kAllShares / total : 0;
  float4 sum{};
#pragma unroll
  for (int i = 0; i < kLanePieces; ++i) add_scaled(sum, sums[i], weights[i] * share);
  sum = make_float4(team_sum(sum.x), team_sum(sum.y), team_sum(sum.z), team_sum(sum.w));

  if (first_piece != 0 || row.pieces == 0) return;
  p.problem.out.store_average(row.token, row.head, dim, sum, kAllShares);
  if (dim == 0 && p.problem.lse.data != nullptr)
    p.problem.lse.at(row.token, row.head) = highest * p.scale.scale + logf(total);
}

__global__ void __launch_bounds__(kThreads)
    join_kernel(const __grid_constant__ Pending<TensorCoreCall> pending) {
  let_next_kernel_start();
  const TensorCoreCall& p = pending.wait();
  const ScratchHeader& header = *p.sharing.scratch.header;
  const int row_quads = static_cast<int>(p.problem.v.size) / kQuad;
  const int quads = header.split_rows * row_quads;
  int teams = kWarpSize;  // In a warp.
  while (kWarpSize / teams * kLanePieces < header.most_pieces) teams /= 2;

  const Team grid = whole_grid();
  for (int64_t first = grid.warp() * teams; first < quads; first += grid.warps() * teams) {
    const int quad = static_cast<int>(first) + lane_in_warp() % teams;
    join_quad(p, quad < quads ? p.sharing.scratch.rows[quad / row_quads] : SplitRow{},
              quad % row_quads * kQuad, teams);
  }
}

}  // namespace

void TensorCoreCall::clear_drawn_tiles(cudaStream_t stream) const {
  Kernel<ScratchHeader*>{clear_kernel, 1}.launch(1, stream, sharing.scratch.header);
}

void TensorCoreCall::join_pieces(cudaStream_t stream) const {
  const Kernel<TensorCoreCall> kernel{join_kernel, kThreads};
  const int64_t most_threads = problem.query_count * problem.kv_heads * problem.group *
                               (problem.v.size / kQuad) *
                               ceil_div(sharing.most_pieces, kLanePieces);
  const int64_t resident = int64_t{multiprocessors} * kernel.facts().blocks_a_multiprocessor;
  kernel.launch(std::min(ceil_div(most_threads, kThreads), resident), stream, *this);
}

}  // namespace kvassay
