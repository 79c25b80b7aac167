// The two small kernels that surround a tensor-core attention kernel. One clears its counter of
// tiles. The other joins the partial results of the rows whose keys it has split into pieces.
#include "optimized/attention/join.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 128;
constexpr int kLanePieces = kMostPieces / kWarpSize;
// In a large call, each lane takes this many quads of a row, and weighs its few pieces only once.
constexpr int kManyQuads = 4;
constexpr int kFewPieces = 2;
constexpr int kLeastLargeQuads = 160 << 10;

// A kernel and not a memset, since the kernel after it can then start early.
__global__ void clear_kernel(const __grid_constant__ Pending<ScratchHeader*> pending) {
  let_next_kernel_start();
  pending.wait()->drawn_tiles = 0;
}

// A team of lanes takes `kQuads` quads of a row, and each of its lanes `kPiecesALane` pieces.
template <int kQuads, int kPiecesALane>
__device__ void join_rows(const TensorCoreCall& p, const ScratchHeader& header) {
  const AttentionScratch& scratch = p.sharing.scratch;
  const auto value_size = static_cast<int>(p.problem.v.size);
  const int row_parts = value_size / (kQuads * kQuad);
  const int parts = header.split_rows * row_parts;
  const int teams = teams_for<kPiecesALane>(header.most_pieces);

  const Team grid = whole_grid();
  for (int64_t first = grid.warp() * teams; first < parts; first += grid.warps() * teams) {
    const int part = static_cast<int>(first) + (lane_in_warp() & (teams - 1));
    const int dim = part % row_parts * kQuad;
    const SplitRow row = part < parts ? scratch.rows[part / row_parts] : SplitRow{};
    JoinedQuads<kQuads> joined(p.problem.sink(row.head), p.scale, row_parts * kQuad);
    joined.template add_all<kPiecesALane>(
        {scratch.states + row.first_partial, scratch.sums + row.first_partial * value_size + dim,
         value_size, static_cast<int>(row.pieces)},
        kPiecesALane * kWarpSize, teams, p.scale);
    if (lane_in_warp() < teams && row.pieces > 0) {
      joined.store_result(p.problem, p.scale, row.token, row.head, dim, row.sees_keys != 0,
                          row.value_descale);
    }
  }
}

// A call that cannot be large gets a kernel without the code for that, which starts sooner.
template <bool kMayBeLarge>
__global__ void __launch_bounds__(kThreads)
    join_kernel(const __grid_constant__ Pending<TensorCoreCall> pending) {
  constexpr int kMostPiecesOfManyQuads = 16;
  let_next_kernel_start();
  const TensorCoreCall& p = pending.wait();
  const ScratchHeader header = *p.sharing.scratch.header;
  if constexpr (kMayBeLarge) {
    const int quads = header.split_rows * static_cast<int>(p.problem.v.size / kQuad);
    if (header.most_pieces <= kMostPiecesOfManyQuads && quads >= kLeastLargeQuads)
      return join_rows<kManyQuads, kFewPieces>(p, header);
  }
  join_rows<1, kLanePieces>(p, header);
}

}  // namespace

void TensorCoreCall::clear_drawn_tiles(cudaStream_t stream) const {
  Kernel<ScratchHeader*>{clear_kernel, 1}.launch(1, stream, sharing.scratch.header);
}

void TensorCoreCall::join_pieces(cudaStream_t stream) const {
  const int64_t most_quads =
      problem.query_count * problem.kv_heads * problem.group * (problem.v.size / kQuad);
  const bool may_be_large =
      most_quads >= kLeastLargeQuads && problem.v.size % (kManyQuads * kQuad) == 0;
  const Kernel<TensorCoreCall> kernel{may_be_large ? join_kernel<true> : join_kernel<false>,
                                      kThreads};
  const int64_t most_threads = most_quads * ceil_div(sharing.most_pieces, kLanePieces);
  const int64_t resident = int64_t{multiprocessors} * kernel.facts().blocks_a_multiprocessor;
  kernel.launch(std::min(ceil_div(most_threads, kThreads), resident), stream, *this);
}

}  // namespace kvassay
