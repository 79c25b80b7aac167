// Sizes the teams that share a call's tall tiles, and their workspace.
#include "core/arithmetic.h"
#include "optimized/attention/hopper/tall_teams.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay::hopper {
namespace {

constexpr int64_t kMostGroupsAtOnce = 400;  // Of rows, in all teams together.

// `heads` must divide the group. Each group of rows has whole tokens, which the copy engine can
// bring, unless a request has fewer tiles without that.
HeadSets sets_of(const CallSizes& sizes, int64_t heads, int groups) {
  const int64_t a_kv_head = sizes.heads / sizes.kv_heads / heads;
  const HeadSets whole(sizes, a_kv_head, heads, kGroupRows / heads * groups);
  const HeadSets loose(sizes, a_kv_head, heads, int64_t{kGroupRows} * groups / heads);
  return usual_runs(sizes, loose) < usual_runs(sizes, whole) ? loose : whole;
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
    const HeadSets sets = sets_of(sizes, heads, groups);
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

// How many teams gain by sharing the tiles of MLA, of which each has up to `steps` steps. A piece
// costs much more than in the decode kernel. The limits are from a sweep on an H100.
int64_t gaining_latent_teams(int64_t tiles, int64_t steps, int64_t resident_teams) {
  const bool has_many_tiles = 5 * tiles >= resident_teams;
  if (steps <= (has_many_tiles ? 2 : 1) * kMostUnsplitSteps) return 1;
  // Pieces of two steps pay only while they fill no more than half of the card.
  return std::max(std::min(tiles * ceil_div(steps, 2), resident_teams / 2),
                  tiles * ceil_div(steps, 4));
}

// Whether L2 can keep all that a call reads and writes. Keys that are marked to leave it first then
// make room for nothing, and are lost to the next call that needs them.
bool fits_l2(const DecodeCall& teams, const CurrentDevice& device) {
  constexpr double kUsableShare = 0.82;
  const AttentionProblem& p = teams.problem;
  const auto bytes = [](const Heads& tensor, int64_t tokens, int64_t heads) {
    return static_cast<double>(tokens) *
           static_cast<double>(heads * tensor.size * element_bytes(tensor.dtype));
  };
  const int64_t heads = p.kv_heads * p.group;
  const double partial_bytes =
      static_cast<double>(p.v.size * sizeof(float)) * teams.blocks() * teams.scratch.rows;
  return bytes(p.k, p.key_count, p.kv_heads) + bytes(p.v, p.key_count, p.kv_heads) +
             bytes(p.q, p.query_count, heads) + bytes(p.qv, p.query_count, heads) +
             bytes(p.out, p.query_count, heads) + partial_bytes <=
         kUsableShare * device.attribute(cudaDevAttrL2CacheSize);
}

}  // namespace

HeadSets tall_sets(const AttentionProblem& problem, int groups, int64_t resident_blocks) {
  const CallSizes sizes = CallSizes::of(problem);
  // In invariant mode, neither a tile's rows nor its keys may depend on the rest of the batch.
  const int64_t heads = problem.is_invariant
                            ? Tiling::with_loose_rows(problem, 1, kTallStepKeys).tile_heads
                            : heads_in_a_tall_tile(sizes, groups, resident_blocks);
  return sets_of(sizes, heads, groups);
}

DecodeCall tall_teams_of(const AttentionProblem& problem, int groups, int step_keys,
                         int64_t resident_blocks, std::optional<int64_t> most_splitting,
                         const Workspace& workspace, bool splits_finely) {
  const HeadSets sets = tall_sets(problem, groups, resident_blocks);
  const int least_share = splits_finely ? 1 : least_tall_share(groups);
  const auto tiling = DecodeTiling::of(problem, sets, 1, step_keys, least_share);
  const int64_t steps = ceil_div(tiling.most_tile_keys, step_keys);
  const int64_t tiles = most_tiles(CallSizes::of(problem), sets);
  if (problem.is_invariant) {
    most_splitting = 1;
  } else if (splits_finely) {
    most_splitting = tiles * steps;
  } else if (!most_splitting) {
    most_splitting = gaining_latent_teams(tiles, steps, resident_blocks / sets.all);
  }
  return DecodeCall::in_teams(problem, sets, tiling, *most_splitting, resident_blocks,
                              /*joins_many_quads=*/true, workspace);
}

bool streams_keys(const DecodeCall& teams, const CurrentDevice& device) {
  const AttentionProblem& p = teams.problem;
  const bool has_one_reader = p.query_count <= p.batch * teams.tiling.tile_tokens.value();
  return has_one_reader && heads_have_own_lines(p) && !fits_l2(teams, device);
}

// It does not know the device, on which the tiles' heads depend, so it counts every row twice.
int64_t tall_tiles_workspace_bytes(const CallSizes& sizes) {
  if (sizes.most_keys <= kLeastPieceKeys) return 0;
  const int64_t most_rows =
      std::min(kMostGroupsAtOnce * kGroupRows,
               saturating_multiply(2 * sizes.rows(), ceil_div(sizes.most_keys, kLeastPieceKeys)));
  return std::min(2 * most_rows * partial_bytes(sizes.value_size), kMostScratchBytes);
}

}  // namespace kvassay::hopper
