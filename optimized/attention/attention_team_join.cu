// The kernel that joins the tiles which a decode call's teams have shared.
#include "optimized/attention/decode_walker.cuh"
#include "optimized/attention/team_join.cuh"

namespace kvassay {
namespace {

// It finds its tile while the decode kernel still runs. That kernel lets it start only once the
// call's inputs are complete. With one quad a lane, two of its blocks fit beside two of that
// kernel.
template <int kQuads>
__global__ void __launch_bounds__(kDecodeThreads, kQuads == 1 ? 8 : 4)
    join_teams_kernel(const __grid_constant__ Pending<DecodeCall> pending) {
  let_next_kernel_start();
  DecodeWalker walker(pending.before_waiting(), nullptr);
  bool ignored = false;
  walker.begin(ignored);
  const JoinJob job = walker.next().join_job();
  if (job.is_joiner()) {
    join_tile<kQuads>(pending, job, pending.before_waiting().tiling.set_warps_log2,
                      [](const auto&... /*unused*/) {});
  }
  pending.wait();  // The next kernel waits only for this one, which must therefore end last.
}

}  // namespace

void DecodeCall::join_pieces(cudaStream_t stream) const {
  const Kernel<DecodeCall> kernel{
      joins_one_quad() ? join_teams_kernel<1> : join_teams_kernel<kManyQuads>, kDecodeThreads};
  kernel.launch(blocks(), stream, *this);
}

}  // namespace kvassay
