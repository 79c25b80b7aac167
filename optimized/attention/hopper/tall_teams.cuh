// Hopper's paged kernels share out some calls among teams of blocks, as the decode kernel does.
// Their tiles are tall: they have one to three groups of 64 rows.
#pragma once

#include <optional>

#include "optimized/attention/team_sizes.cuh"

namespace kvassay::hopper {

inline constexpr int kTallStepKeys = 64;  // The fewest that a kernel has in a step.

inline bool takes_tall_tiles(const AttentionProblem& p) {
  return DecodeBatch::takes(p) && DecodeCall::can_count_steps(p, kTallStepKeys);
}

// The tiles have `groups` groups of rows.
HeadSets tall_sets(const AttentionProblem& problem, int groups, int64_t resident_blocks);

// The fewest steps that a team is given.
inline int least_tall_share(int groups) { return groups > 1 ? 1 : 2; }

// `most_splitting` is how many teams may share tiles. Without it, a rule for MLA decides. With
// `splits_finely` a team may be given as little as one step.
DecodeCall tall_teams_of(const AttentionProblem& problem, int groups, int step_keys,
                         int64_t resident_blocks, std::optional<int64_t> most_splitting,
                         const Workspace& workspace, bool splits_finely);
int64_t tall_tiles_workspace_bytes(const CallSizes& sizes);

// Whether the keys should be marked to leave L2 first.
bool streams_keys(const DecodeCall& teams, const CurrentDevice& device);

void join_tall_tiles(const DecodeCall& call, cudaStream_t stream);

}  // namespace kvassay::hopper
