// Sizes the decode kernel's teams and its workspace, and joins the tiles that teams have shared.
#include <bit>

#include "optimized/attention/call_sizes.cuh"
#include "optimized/attention/decode_walker.cuh"
#include "optimized/attention/join.cuh"

namespace kvassay {
namespace {

constexpr int kPiecesALane = 4;
constexpr int kManyQuads = 4;  // For each lane that joins the long rows of a latent call.
// Of rows, in all teams together. More than these gain nothing on any card.
constexpr int64_t kMostBandsAtOnce = 1024;
constexpr int64_t kLeastPieceKeys = 64;  // Two steps of the kernel whose steps are shortest.
// Joining takes longer than a block needs for this many keys, or for this many steps.
constexpr int64_t kMostUnsplitKeys = 192;
constexpr int64_t kMostUnsplitSteps = 4;

// The host does not know each request's queries, so it goes by whether all could have equally many.
bool fits_one_band(const CallSizes& sizes, int64_t tile_heads) {
  return sizes.queries % sizes.batch == 0 && sizes.queries / sizes.batch * tile_heads <= kBandRows;
}

// The group's heads are cut into equal sets of at most a tile's rows.
struct HeadSets {
  explicit HeadSets(const CallSizes& sizes)
      : a_kv_head(ceil_div(sizes.heads / sizes.kv_heads, kFragmentRows)),
        all(a_kv_head * sizes.kv_heads),
        tile_heads(ceil_div(sizes.heads / sizes.kv_heads, a_kv_head)),
        bands(fits_one_band(sizes, tile_heads) ? 1 : 2),
        tile_tokens(bands * kBandRows / tile_heads),
        tile_rows(tile_heads * std::min(tile_tokens, sizes.queries)) {}

  int64_t a_kv_head;
  int64_t all;
  int64_t tile_heads;
  int64_t bands;
  int64_t tile_tokens;
  int64_t tile_rows;
};

int64_t most_tiles(const CallSizes& sizes) {
  return std::min(sizes.queries, sizes.queries / HeadSets(sizes).tile_tokens + sizes.batch);
}

// The most teams that could each have a piece of `piece_keys` keys.
int64_t most_splitting_teams(const CallSizes& sizes, int64_t piece_keys) {
  if (sizes.most_keys <= kMostUnsplitKeys) return 1;
  const HeadSets sets(sizes);
  const int64_t pieces = most_tiles(sizes) * ceil_div(sizes.most_keys, piece_keys);
  return std::min({pieces, kMostBandsAtOnce / (sets.all * sets.bands), int64_t{kMostPieces}});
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
  if (has_a_tile_for_each_warp && sets.bands == 1 && sets.all % kDecodeWarps == 0)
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
  const HeadSets sets(sizes);
  const int64_t steps = most_tiles(sizes) * ceil_div(sizes.most_keys, step_keys);
  const bool is_tiny = sets.bands == 1 && steps <= resident_blocks / 2 / sets.all;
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

int64_t team_partials(const CallSizes& sizes) {
  const HeadSets sets(sizes);
  return 2 * sets.all * sets.tile_rows;
}

int64_t team_bytes(const CallSizes& sizes) {
  const auto partial_bytes =
      static_cast<int64_t>(sizeof(SoftmaxState) + sizes.value_size * sizeof(float));
  return team_partials(sizes) * partial_bytes;
}

// The teams whose first tile is a piece of this one share the work of joining it.
template <int kQuads>
__device__ void join_tile(const Pending<DecodeCall>& pending, const DecodeTile& tile) {
  const DecodeCall& call = pending.before_waiting();
  const AttentionProblem& p = call.problem;
  const int warp = uniform_warp();
  const DecodeCall::HeadSet set = call.head_set(warp >> call.tiling.set_warps_log2);
  const int set_warp = warp & (call.tiling.set_warps() - 1);
  const auto value_size = static_cast<int>(p.v.size);
  const int row_parts = call.row_parts.value();
  const int parts = tile.tokens * call.tiling.tile_heads.value() * row_parts;
  const int lane_teams = teams_for<kPiecesALane>(tile.pieces);
  const int joiners = tile.pieces - tile.first_joiner;
  const float value_descale = call.has_descales ? p.descales(tile.request, set.kv_head).values : 1;
#pragma unroll 1
  for (int first = (set_warp * joiners + tile.piece - tile.first_joiner) * lane_teams;
       first < parts; first += call.tiling.set_warps() * joiners * lane_teams) {
    const int part = first + (lane_in_warp() & (lane_teams - 1));
    const int row = part < parts ? call.row_parts.quotient(part) : 0;
    const int dim = part < parts ? (part - row * row_parts) * kQuad : 0;
    const DecodeCall::Row place = call.row_of(set, tile.tokens, row);
    const bool is_real = part < parts && place.is_real;
    const float sink = p.sink(place.head);
    const int partial = call.first_partial(set, row, tile.piece);
    const PartialQuads partials{call.scratch.states + partial,
                                call.scratch.sums + partial * value_size + dim, value_size,
                                is_real ? tile.pieces : 0};
    JoinedQuads<kQuads> joined(sink, call.scale, row_parts * kQuad);
    pending.wait();
    joined.template add_all<kPiecesALane>(partials, tile.pieces, lane_teams, call.scale);
    if (is_real && lane_in_warp() < lane_teams) {
      joined.store_result(p, call.scale, tile.first_token + place.token, place.head, dim,
                          place.token >= tile.blind_tokens, value_descale);
    }
  }
}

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
  const DecodeTile tile = walker.next();
  if (tile.pieces > 1 && tile.piece >= tile.first_joiner) join_tile<kQuads>(pending, tile);
  pending.wait();  // The next kernel waits only for this one, which must therefore end last.
}

}  // namespace

int decode_bands(const AttentionProblem& problem) {
  return static_cast<int>(HeadSets(CallSizes::of(problem)).bands);
}

int64_t decode_tiles_a_kv_head(const CallSizes& sizes) {
  const HeadSets sets(sizes);
  return sets.a_kv_head * ceil_div(ceil_div(sizes.queries, sizes.batch), sets.tile_tokens);
}

int64_t decode_workspace_bytes(const CallSizes& sizes) {
  const int64_t teams = most_splitting_teams(sizes, kLeastPieceKeys);
  return teams > 1 ? teams * team_bytes(sizes) : 0;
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

DecodeTiling DecodeTiling::of(const AttentionProblem& p, int warp_keys, int block_sets,
                              int64_t resident_blocks) {
  const HeadSets sets(CallSizes::of(p));
  const int set_warps = kDecodeWarps / block_sets;
  const int step_keys = (p.qv.size > 0 ? 1 : set_warps) * warp_keys;
  const auto divisor = [](int64_t value) { return Divisor(static_cast<int>(value)); };
  return {.tile_heads = divisor(sets.tile_heads),
          .tile_tokens = divisor(sets.tile_tokens),
          .sets_a_kv_head = divisor(sets.a_kv_head),
          .team_blocks = divisor(sets.all / block_sets),
          .set_warps_log2 = std::countr_zero(static_cast<unsigned>(set_warps)),
          .step_keys = Divisor(step_keys),
          .most_tile_keys = kvassay::most_tile_keys(p, static_cast<int>(sets.tile_tokens)),
          .least_share = least_share_for(CallSizes::of(p), step_keys, resident_blocks)};
}

DecodeCall DecodeCall::of(const AttentionProblem& problem, int warp_keys, int64_t resident_blocks,
                          const Workspace& workspace) {
  const CallSizes sizes = CallSizes::of(problem);
  const HeadSets sets(sizes);
  const bool has_workspace = workspace.bytes >= decode_workspace_bytes(sizes);
  const int block_sets =
      has_workspace ? block_sets_for(problem, sets, warp_keys, resident_blocks) : 1;
  DecodeTiling tiling = DecodeTiling::of(problem, warp_keys, block_sets, resident_blocks);
  const int64_t step_keys = tiling.step_keys.value();
  const int64_t resident_teams = std::max<int64_t>(resident_blocks / tiling.team_blocks.value(), 1);
  const int64_t tiles =
      sizes.batch * ceil_div(ceil_div(sizes.queries, sizes.batch), sets.tile_tokens);
  const int64_t splitting_teams = even_teams(
      std::min({resident_teams, most_splitting_teams(sizes, tiling.least_share * step_keys),
                workspace.bytes / team_bytes(sizes)}),
      tiles);
  const int64_t whole_teams = std::min(resident_teams, most_tiles(sizes));
  const bool splits = splitting_teams > 1 && 2 * splitting_teams > whole_teams &&
                      tiling.most_tile_keys > kMostUnsplitSteps * step_keys;
  // If every tile can have a team to itself, all count as equally long.
  if (!splits && most_tiles(sizes) <= whole_teams) tiling.most_tile_keys = 1;
  const bool has_long_rows =
      sizes.value_size > kMostDecodeSize && sizes.value_size % (kManyQuads * kQuad) == 0;
  const int lane_quads = has_long_rows ? kManyQuads : 1;
  DecodeCall call{.problem = problem,
                  .batch = DecodeBatch::of(problem),
                  .tiling = tiling,
                  .cache = CacheRows(problem),
                  .scale = SoftmaxScale::of(problem.scale, problem.softcap),
                  .scratch = {},
                  .teams = Divisor(static_cast<int>(splits ? splitting_teams : whole_teams)),
                  .row_parts = Divisor(static_cast<int>(sizes.value_size) / (lane_quads * kQuad)),
                  .has_descales = problem.q_descale.data != nullptr ||
                                  problem.k_descale.data != nullptr ||
                                  problem.v_descale.data != nullptr};
  if (!splits) return call;
  require_workspace(workspace, splitting_teams * team_bytes(sizes));
  const int64_t partials = splitting_teams * team_partials(sizes);
  DecodeScratch& scratch = call.scratch;
  scratch.states = static_cast<SoftmaxState*>(workspace.data);
  scratch.sums = reinterpret_cast<float*>(scratch.states + partials);
  scratch.rows = static_cast<int>(sets.tile_rows);
  return call;
}

void DecodeCall::join_pieces(cudaStream_t stream) const {
  const bool takes_one_quad = int64_t{row_parts.value()} * kQuad == problem.v.size;
  const auto function = takes_one_quad ? join_teams_kernel<1> : join_teams_kernel<kManyQuads>;
  Kernel<DecodeCall>{function, kDecodeThreads}.launch(blocks(), stream, *this);
}

}  // namespace kvassay
