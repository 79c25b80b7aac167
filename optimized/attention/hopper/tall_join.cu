// The kernel that joins the tall tiles which teams have shared.
#include <cstring>

#include "optimized/attention/hopper/tall_teams.cuh"
#include "optimized/attention/team_join.cuh"

namespace kvassay::hopper {
namespace {

constexpr int kMostJoinThreads = 512;

// Tells L2 that the sums which a warp has just joined need never be written to memory. That leaves
// it more room, and memory more time. It does so only if each eight lanes have read whole lines,
// which no other warp needs. `start` is that of all sums, and `gap` as for JoinedQuads.
template <int kQuads, int kPiecesALane>
__device__ void discard_sums(const float* start, const PartialQuads& partials, int teams, int gap) {
  constexpr int kLineQuads = 8;
  if (teams < kLineQuads || gap % (kLineQuads * kQuad) != 0 ||
      reinterpret_cast<uintptr_t>(start) % (kLineQuads * sizeof(float4)) != 0) {
    return;
  }
  __syncwarp();  // Every lane has read its sums.
  const int place = lane_in_warp() % kLineQuads;
  for (int index = place; index < kPiecesALane * kQuads; index += kLineQuads) {
    const int piece = lane_in_warp() / teams * kPiecesALane + index / kQuads;
    if (piece >= partials.pieces) return;
    const float* line =
        partials.sums + (piece * partials.sums_stride + index % kQuads * gap - place * kQuad);
    asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
  }
}

template <int kQuads, int kPieces>
__device__ void join_and_discard(const Pending<DecodeCall>& pending, const JoinJob& job,
                                 int warps_log2) {
  join_tile<kQuads, kPieces>(
      pending, job, warps_log2, [&](const PartialQuads& partials, int teams, int gap) {
        discard_sums<kQuads, kPieces>(pending.before_waiting().scratch.sums, partials, teams, gap);
      });
}

// A kernel of tall tiles leaves no room for this one until it is nearly over, which is too late to
// work out the tile. So that kernel writes the tile down, and only then lets this one start.
__global__ void __launch_bounds__(kMostJoinThreads, 1)
    join_tall_tiles_kernel(const __grid_constant__ Pending<DecodeCall> pending) {
  let_next_kernel_start();
  const DecodeCall& call = pending.before_waiting();
  const auto* source = reinterpret_cast<const int32_t*>(call.scratch.jobs + call.team());
  int32_t words[sizeof(JoinJob) / sizeof(int32_t)];
#pragma unroll
  for (int32_t& word : words) word = load_input</*kIsGuess=*/true>(source++);
  JoinJob job;
  memcpy(&job, words, sizeof(job));
  const int warps_log2 = __ffs(static_cast<int>(blockDim.x) / kWarpSize) - 1;
  if (job.is_joiner() && job.pieces == 2 && call.row_parts.value() % 2 == 0) {
    join_and_discard<2 * kManyQuads, 2>(pending, job, warps_log2);
  } else if (job.is_joiner()) {
    join_and_discard<kManyQuads, kJoinedPiecesALane>(pending, job, warps_log2);
  }
  pending.wait();  // This one too must end last.
}

}  // namespace

void join_tall_tiles(const DecodeCall& call, cudaStream_t stream) {
  if (call.joins_one_quad()) return call.join_pieces(stream);
  const bool has_long_rows = call.problem.v.size > kMostDecodeSize;
  const Kernel<DecodeCall> kernel{join_tall_tiles_kernel,
                                  has_long_rows ? kMostJoinThreads : kMostJoinThreads / 2};
  kernel.launch(call.blocks(), stream, call);
}

}  // namespace kvassay::hopper
