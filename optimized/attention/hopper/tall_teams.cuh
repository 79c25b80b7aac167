// Hopper's paged kernels share out some calls among teams of blocks, as the decode kernel does.
// Their tiles are tall: they have one or two groups of 64 rows.
#pragma once

#include "optimized/attention/call_sizes.cuh"
#include "optimized/attention/decode_call.cuh"

namespace kvassay::hopper {

inline constexpr int kTallStepKeys = 64;  // For each group of rows.

inline bool takes_tall_tiles(const AttentionProblem& p) {
  return DecodeBatch::takes(p) && DecodeCall::can_count_steps(p, kTallStepKeys);
}

// The tiles have `groups` groups of rows. With `splits_finely` a team may be given as little as one
// step.
DecodeCall tall_teams_of(const AttentionProblem& problem, int groups, int64_t resident_blocks,
                         const Workspace& workspace, bool splits_finely);
int64_t tall_tiles_workspace_bytes(const CallSizes& sizes);
void join_tall_tiles(const DecodeCall& call, cudaStream_t stream);

}  // namespace kvassay::hopper
