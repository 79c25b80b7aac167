// The two small kernels that surround a tensor-core attention kernel. One clears its counter of
// tiles. The other joins the partial results of the rows whose keys it has split into pieces.
#include "optimized/attention/join.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 128;

// A kernel and not a memset, since the kernel after it can then start early.
__global__ void clear_kernel(const __grid_constant__ Pending<ScratchHeader*> pending) {
  let_next_kernel_start();
  pending.wait()->drawn_tiles = 0;
}

__global__ void __launch_bounds__(kThreads)
    join_kernel(const __grid_constant__ Pending<TensorCoreCall> pending) {
  let_next_kernel_start();
  const TensorCoreCall& p = pending.wait();
  const AttentionScratch& scratch = p.sharing.scratch;
  const auto value_size = static_cast<int>(p.problem.v.size);
  const int row_quads = value_size / kQuad;
  const int quads = scratch.header->split_rows * row_quads;
  const int teams = teams_for(scratch.header->most_pieces);

  const Team grid = whole_grid();
  for (int64_t first = grid.warp() * teams; first < quads; first += grid.warps() * teams) {
    const int quad = static_cast<int>(first) + lane_in_warp() % teams;
    const int dim = quad % row_quads * kQuad;
    const SplitRow row = quad < quads ? scratch.rows[quad / row_quads] : SplitRow{};
    const JoinedQuad joined = JoinedQuad::of(
        {scratch.states + row.first_partial, scratch.sums + row.first_partial * value_size + dim,
         value_size, static_cast<int>(row.pieces)},
        teams, p.problem.sink(row.head), p.scale);
    if (lane_in_warp() < teams && row.pieces > 0) {
      joined.store_result(p.problem, p.scale, row.token, row.head, dim, row.sees_keys != 0,
                          row.value_descale);
    }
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
