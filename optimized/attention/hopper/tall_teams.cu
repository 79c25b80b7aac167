// Sizes the teams that share a call's tall tiles, and their workspace.
#include "core/arithmetic.h"
#include "optimized/attention/hopper/tall_teams.cuh"
#include "optimized/attention/team_sizes.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay::hopper {
namespace {

constexpr int64_t kMostTallTilesAtOnce = 288;

// `heads` must divide the group.
HeadSets tall_sets(const CallSizes& sizes, int64_t heads, int groups) {
  return {sizes, sizes.heads / sizes.kv_heads / heads, heads, kGroupRows / heads * groups};
}

// The heads in a tall tile. With fewer heads a tile has more tokens, and a team more blocks, so a
// sequence's keys are read fewer times. But a large team may leave blocks of the card unused.
int64_t heads_in_a_tall_tile(const CallSizes& sizes, int groups, int64_t resident_blocks) {
  // Reading keys again costs more if L2 cannot keep them.
  constexpr int64_t kMostKeptValues = 6 << 20;
  const bool are_kept = sizes.keys <= kMostKeptValues / (sizes.kv_heads * sizes.value_size);
  const double time_with_rereading = are_kept ? 1.1 : 1.5;
  const int64_t group = sizes.heads / sizes.kv_heads;
  int64_t best = 1;
  double least_time = INFINITY;
  for (int64_t heads = 1; heads <= std::min<int64_t>(group, kGroupRows); ++heads) {
    if (group % heads != 0) continue;
    const HeadSets sets = tall_sets(sizes, heads, groups);
    const int64_t runs = usual_runs(sizes, sets);
    const int64_t teams = std::max<int64_t>(resident_blocks / sets.all, 1);
    const double time = static_cast<double>(runs * ceil_div(sets.all, resident_blocks)) /
                        static_cast<double>(teams) * (runs > 1 ? time_with_rereading : 1);
    if (time > least_time) continue;
    least_time = time;
    best = heads;
  }
  return best;
}

// How many teams gain by sharing tall tiles, of which each has up to `steps` steps. A piece costs
// much more than in the decode kernel. The limits are from a sweep on an H100.
int64_t gaining_tall_teams(int64_t tiles, int64_t steps, int64_t resident_teams) {
  const bool has_many_tiles = 5 * tiles >= resident_teams;
  if (steps <= (has_many_tiles ? 2 : 1) * kMostUnsplitSteps) return 1;
  // Pieces of two steps pay only while they fill no more than half of the card.
  return std::max(std::min(tiles * ceil_div(steps, 2), resident_teams / 2),
                  tiles * ceil_div(steps, 4));
}

}  // namespace

DecodeCall tall_teams_of(const AttentionProblem& problem, int groups, int64_t resident_blocks,
                         const Workspace& workspace, bool splits_finely) {
  const CallSizes sizes = CallSizes::of(problem);
  // In invariant mode, neither a tile's rows nor its keys may depend on the rest of the batch.
  const int64_t heads = problem.is_invariant ? Tiling::of(problem, 1, kTallStepKeys).tile_heads
                                             : heads_in_a_tall_tile(sizes, groups, resident_blocks);
  const HeadSets sets = tall_sets(sizes, heads, groups);
  const int least_share = splits_finely || groups > 1 ? 1 : 2;
  const auto tiling = DecodeTiling::of(problem, sets, 1, groups * kTallStepKeys, least_share);
  const int64_t steps = ceil_div(tiling.most_tile_keys, kTallStepKeys);
  const int64_t tiles = most_tiles(sizes, sets);
  const int64_t most_splitting = problem.is_invariant ? 1
                                 : splits_finely
                                     ? tiles * steps
                                     : gaining_tall_teams(tiles, steps, resident_blocks / sets.all);
  return DecodeCall::in_teams(problem, sets, tiling, most_splitting, resident_blocks,
                              /*joins_many_quads=*/true, workspace);
}

// It does not know the device, on which the tiles' heads depend, so it counts every row twice.
int64_t tall_tiles_workspace_bytes(const CallSizes& sizes) {
  if (sizes.most_keys <= kLeastPieceKeys) return 0;
  const int64_t most_rows =
      std::min(kMostTallTilesAtOnce * kGroupRows,
               saturating_multiply(2 * sizes.rows(), ceil_div(sizes.most_keys, kLeastPieceKeys)));
  return std::min(2 * most_rows * partial_bytes(sizes.value_size), kMostScratchBytes);
}

}  // namespace kvassay::hopper
