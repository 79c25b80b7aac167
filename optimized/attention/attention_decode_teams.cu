// Sizes a call's teams and their workspace.
#include "optimized/attention/team_sizes.cuh"

namespace kvassay {
namespace {

// Of rows, in all teams together. More than these gain nothing on any card.
constexpr int64_t kMostBandsAtOnce = 1024;
constexpr int64_t kMostUnsplitKeys = 192;  // Joining takes longer than a block needs for these.

// The host does not know each request's queries, so it goes by whether all could have equally many.
bool fits_one_band(const CallSizes& sizes, int64_t tile_heads) {
  return sizes.queries % sizes.batch == 0 && sizes.queries / sizes.batch * tile_heads <= kBandRows;
}

// The decode kernel cuts a group's heads into equal sets of at most a tile's rows.
HeadSets decode_sets(const CallSizes& sizes) {
  const int64_t group = sizes.heads / sizes.kv_heads;
  const int64_t a_kv_head = ceil_div(group, kFragmentRows);
  const int64_t tile_heads = ceil_div(group, a_kv_head);
  const int64_t bands = fits_one_band(sizes, tile_heads) ? 1 : 2;
  return {sizes, a_kv_head, tile_heads, bands * kBandRows / tile_heads};
}

int bands_of(const HeadSets& sets) {
  return sets.tile_heads * sets.tile_tokens <= kBandRows ? 1 : 2;
}

// The most teams that could each have a piece of `piece_keys` keys.
int64_t most_splitting_teams(const CallSizes& sizes, int64_t piece_keys) {
  if (sizes.most_keys <= kMostUnsplitKeys) return 1;
  const HeadSets sets = decode_sets(sizes);
  const int64_t pieces = most_tiles(sizes, sets) * ceil_div(sizes.most_keys, piece_keys);
  return std::min({pieces, kMostBandsAtOnce / (sets.all * bands_of(sets)), int64_t{kMostPieces}});
}

// How many neighbouring K/V heads a block takes. Memory is slower for runs of under 256 bytes, and
// a block that has more heads begins fewer tiles. But the keys then fall into more pieces, which
// only a long call gains back. The limits are from a sweep on an H100.
int block_sets_for(const AttentionProblem& p, const HeadSets& sets, int warp_keys,
                   int64_t resident_blocks) {
  constexpr int64_t kMostShortRunBytes = 128;
  constexpr int64_t kLeastBlockSteps = 8;
  if (p.qv.size > 0 || sets.a_kv_head > 1 || !DecodeCall::can_count_steps(p, warp_keys)) return 1;
  const bool has_a_tile_for_each_warp = p.batch * sets.all >= kDecodeWarps * resident_blocks;
  if (has_a_tile_for_each_warp && bands_of(sets) == 1 && sets.all % kDecodeWarps == 0)
    return kDecodeWarps;
  const int64_t keys =
      p.is_paged() ? p.batch * most_tile_keys(p, static_cast<int>(sets.tile_tokens)) : p.key_count;
  const bool is_long =
      keys >= resident_blocks * kLeastBlockSteps * kDecodeWarps * warp_keys / sets.all;
  const bool has_short_runs =
      std::max(p.k.size, p.v.size) * element_bytes(p.v.dtype) <= kMostShortRunBytes;
  return is_long && has_short_runs && sets.all % 2 == 0 ? 2 : 1;
}

// The fewest steps that a team is given. A small call spends most of its time starting and joining,
// and with fewer blocks it does that sooner. The limits are from a sweep on an H100.
int least_share_for(const CallSizes& sizes, int step_keys, int64_t resident_blocks) {
  constexpr int kLongStepKeys = 128;
  const HeadSets sets = decode_sets(sizes);
  const int64_t steps = most_tiles(sizes, sets) * ceil_div(sizes.most_keys, step_keys);
  const bool is_tiny = bands_of(sets) == 1 && steps <= resident_blocks / 2 / sets.all;
  return step_keys < kLongStepKeys || is_tiny ? 2 : 1;
}

// Slightly fewer teams keep the memory just as busy, and may have to begin fewer tiles.
int64_t even_teams(int64_t teams, int64_t tiles) {
  if (teams < 2) return teams;
  const int64_t even =
      tiles <= teams ? teams / tiles * tiles : ceil_div(tiles, ceil_div(tiles, teams));
  const bool fits = even % tiles == 0 || tiles % even == 0;
  return fits && 10 * even >= 9 * teams ? even : teams;
}

// The workspace for so many teams.
class ScratchSize {
 public:
  ScratchSize(const CallSizes& sizes, const HeadSets& sets)
      : tile_rows_(sets.tile_rows),
        slot_rows_(sets.all * sets.tile_rows),
        value_size_(sizes.value_size) {}

  int64_t bytes(int64_t teams) const {
    return teams > 1 ? teams * kJobBytes + slots(teams) * slot_bytes() : 0;
  }
  int64_t most_teams(int64_t bytes) const {
    return (bytes + 2 * slot_bytes()) / (kJobBytes + 2 * slot_bytes());
  }

  DecodeScratch lay_out(const Workspace& workspace, int64_t teams) const {
    require_workspace(workspace, bytes(teams));
    // The sums come first, since they gain most from the workspace's own alignment.
    auto* sums = static_cast<float*>(workspace.data);
    auto* states = reinterpret_cast<SoftmaxState*>(sums + slots(teams) * slot_rows_ * value_size_);
    return {.sums = sums,
            .states = states,
            .jobs = reinterpret_cast<JoinJob*>(states + slots(teams) * slot_rows_),
            .rows = static_cast<int>(tile_rows_),
            .slots = static_cast<int>(slots(teams)),
            .slot_sums = static_cast<int>(slot_rows_ * value_size_)};
  }

 private:
  static constexpr int64_t kJobBytes = sizeof(JoinJob);

  // The last team begins no tile that it shares, and so needs no slots of its own.
  static int64_t slots(int64_t teams) { return 2 * (teams - 1); }
  int64_t slot_bytes() const { return slot_rows_ * partial_bytes(value_size_); }

  int64_t tile_rows_;
  int64_t slot_rows_;
  int64_t value_size_;
};

}  // namespace

int decode_bands(const AttentionProblem& problem) {
  return bands_of(decode_sets(CallSizes::of(problem)));
}

int64_t decode_tiles_a_kv_head(const CallSizes& sizes) {
  const HeadSets sets = decode_sets(sizes);
  return sets.a_kv_head * usual_runs(sizes, sets);
}

int64_t decode_workspace_bytes(const CallSizes& sizes) {
  return ScratchSize(sizes, decode_sets(sizes)).bytes(most_splitting_teams(sizes, kLeastPieceKeys));
}

bool DecodeBatch::takes(const AttentionProblem& p) {
  return !p.query_bounds.is_wide && !p.key_bounds.is_wide &&
         std::max({p.query_bounds.stride, p.key_bounds.stride, p.paging.lengths.stride}) <=
             kInt32Max;
}

DecodeBatch DecodeBatch::of(const AttentionProblem& p) {
  const auto list = [](const auto& integers) {
    return List{static_cast<const int32_t*>(integers.data), static_cast<int>(integers.stride)};
  };
  const List key_bounds = list(p.key_bounds);
  return {.query_bounds = list(p.query_bounds),
          .first_keys = key_bounds,
          .end_keys = p.is_paged() ? list(p.paging.lengths)
                                   : List{key_bounds.data + key_bounds.stride, key_bounds.stride},
          .size = static_cast<int>(p.batch),
          .queries_each = static_cast<int>(p.paging.queries_each),
          .query_count = static_cast<int>(p.query_count),
          .most_keys = static_cast<int>(p.most_keys),
          .window_left = static_cast<int>(p.window_left)};
}

DecodeTiling DecodeTiling::of(const AttentionProblem& p, const HeadSets& sets, int block_sets,
                              int step_keys, int least_share) {
  const auto divisor = [](int64_t value) { return Divisor(static_cast<int>(value)); };
  return {.tile_heads = divisor(sets.tile_heads),
          .tile_tokens = divisor(sets.tile_tokens),
          .sets_a_kv_head = divisor(sets.a_kv_head),
          .team_blocks = divisor(sets.all / block_sets),
          .set_warps_log2 = std::countr_zero(static_cast<unsigned>(kDecodeWarps / block_sets)),
          .step_keys = Divisor(step_keys),
          .most_tile_keys = kvassay::most_tile_keys(p, static_cast<int>(sets.tile_tokens)),
          .least_share = least_share};
}

DecodeCall DecodeCall::in_teams(const AttentionProblem& problem, const HeadSets& sets,
                                DecodeTiling tiling, int64_t most_splitting,
                                int64_t resident_blocks, bool joins_many_quads,
                                const Workspace& workspace) {
  const CallSizes sizes = CallSizes::of(problem);
  const ScratchSize scratch(sizes, sets);
  const int64_t resident_teams = std::max<int64_t>(resident_blocks / tiling.team_blocks.value(), 1);
  const int64_t splitting_teams =
      even_teams(std::min({resident_teams, most_splitting, scratch.most_teams(workspace.bytes)}),
                 sizes.batch * usual_runs(sizes, sets));
  const int64_t whole_teams = std::min(resident_teams, most_tiles(sizes, sets));
  const bool splits = splitting_teams > 1 && 2 * splitting_teams > whole_teams;
  // If every tile can have a team to itself, all count as equally long.
  if (!splits && most_tiles(sizes, sets) <= whole_teams) tiling.most_tile_keys = 1;
  const bool has_whole_parts = sizes.value_size % (kManyQuads * kQuad) == 0;
  const int lane_quads = joins_many_quads && has_whole_parts ? kManyQuads : 1;
  return {.problem = problem,
          .batch = DecodeBatch::of(problem),
          .tiling = tiling,
          .cache = CacheRows(problem),
          .scale = SoftmaxScale::of(problem.scale, problem.softcap),
          .scratch = splits ? scratch.lay_out(workspace, splitting_teams) : DecodeScratch{},
          .teams = Divisor(static_cast<int>(splits ? splitting_teams : whole_teams)),
          .row_parts = Divisor(static_cast<int>(sizes.value_size) / (lane_quads * kQuad)),
          .has_descales = problem.q_descale.data != nullptr || problem.k_descale.data != nullptr ||
                          problem.v_descale.data != nullptr};
}

DecodeCall DecodeCall::of(const AttentionProblem& problem, int warp_keys, int64_t resident_blocks,
                          const Workspace& workspace) {
  const CallSizes sizes = CallSizes::of(problem);
  const HeadSets sets = decode_sets(sizes);
  const bool has_workspace = workspace.bytes >= decode_workspace_bytes(sizes);
  const int block_sets =
      has_workspace ? block_sets_for(problem, sets, warp_keys, resident_blocks) : 1;
  const int step_keys = (problem.qv.size > 0 ? 1 : kDecodeWarps / block_sets) * warp_keys;
  const DecodeTiling tiling = DecodeTiling::of(problem, sets, block_sets, step_keys,
                                               least_share_for(sizes, step_keys, resident_blocks));
  const int64_t most_splitting =
      tiling.most_tile_keys > kMostUnsplitSteps * step_keys
          ? most_splitting_teams(sizes, int64_t{tiling.least_share} * step_keys)
          : 1;
  return in_teams(problem, sets, tiling, most_splitting, resident_blocks,
                  /*joins_many_quads=*/sizes.value_size > kMostDecodeSize, workspace);
}

}  // namespace kvassay
