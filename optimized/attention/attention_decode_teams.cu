// Sizes the decode kernel's teams and its workspace, and joins the tiles that teams have shared.
#include "optimized/attention/call_sizes.cuh"
#include "optimized/attention/decode_call.cuh"
#include "optimized/attention/join.cuh"

namespace kvassay {
namespace {

constexpr int kJoinThreads = 128;
constexpr int64_t kMostBlocks = 512;  // More than these gain nothing on any card.
constexpr int64_t kLeastStepKeys = 64;
// Joining takes longer than a block needs for this many keys.
constexpr int64_t kMostUnsplitKeys = 192;

// The group's heads are cut into equal sets of at most a tile's rows.
struct HeadSets {
  explicit HeadSets(const CallSizes& sizes)
      : a_kv_head(ceil_div(sizes.heads / sizes.kv_heads, kFragmentRows)),
        all(a_kv_head * sizes.kv_heads),
        tile_heads(ceil_div(sizes.heads / sizes.kv_heads, a_kv_head)),
        tile_tokens(kFragmentRows / tile_heads),
        tile_rows(tile_heads * std::min(tile_tokens, sizes.queries)) {}

  int64_t a_kv_head;
  int64_t all;
  int64_t tile_heads;
  int64_t tile_tokens;
  int64_t tile_rows;
};

int64_t most_tiles(const CallSizes& sizes) {
  return std::min(sizes.queries, sizes.queries / HeadSets(sizes).tile_tokens + sizes.batch);
}

// The most teams that could each have a piece.
int64_t most_splitting_teams(const CallSizes& sizes) {
  if (sizes.most_keys <= kMostUnsplitKeys) return 1;
  const int64_t steps = most_tiles(sizes) * ceil_div(sizes.most_keys, kLeastStepKeys);
  return std::min({steps, kMostBlocks / HeadSets(sizes).all, int64_t{kMostPieces}});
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

// The teams that continue a tile share the work of joining it.
template <int kPiecesALane>
__device__ void join_tile(const Pending<DecodeCall>& pending, const Tile& tile, int quads) {
  const DecodeCall& call = pending.before_waiting();
  const AttentionProblem& p = call.problem;
  const auto value_size = static_cast<int>(p.v.size);
  const int row_quads = value_size / kQuad;
  const int lane_teams = teams_for<kPiecesALane>(tile.pieces);
  const int joiners = tile.pieces - 1;
  const float value_descale = p.descales(tile.request, call.kv_head()).values;
  for (int first = (warp_in_block() * joiners + tile.piece - 1) * lane_teams; first < quads;
       first += kJoinThreads / kWarpSize * joiners * lane_teams) {
    const int quad = first + (lane_in_warp() & (lane_teams - 1));
    const int row = quad < quads ? quad / row_quads : 0;
    const int dim = quad % row_quads * kQuad;
    const DecodeCall::Row place = call.row_of(tile, row);
    const bool is_real = quad < quads && place.is_real;
    const bool sees_keys = tile.seen_by(p, place.token).end > 0;
    const float sink = p.sink(place.head);
    const int partial = call.first_partial(tile, row);
    const PartialQuads partials{call.scratch.states + partial,
                                call.scratch.sums + partial * value_size + dim, value_size,
                                is_real ? tile.pieces : 0};
    pending.wait();
    const JoinedQuad joined = JoinedQuad::of<kPiecesALane>(partials, lane_teams, sink, call.scale);
    if (is_real && lane_in_warp() < lane_teams) {
      joined.store_result(p, call.scale, tile.first_token + place.token, place.head, dim, sees_keys,
                          value_descale);
    }
  }
}

// It finds its tile while the decode kernel still runs. That kernel lets it start only once the
// call's inputs are complete.
__global__ void __launch_bounds__(kJoinThreads)
    join_teams_kernel(const __grid_constant__ Pending<DecodeCall> pending) {
  let_next_kernel_start();
  const DecodeCall& call = pending.before_waiting();
  call.for_each_tile</*kOnlyFirst=*/true>([&](const Tile& tile) {
    if (tile.piece == 0) return;
    const int quads = tile.tokens * call.tiling.tile_heads.value() *
                      static_cast<int>(call.problem.v.size) / kQuad;
    // Two pieces a lane make the shortest path, if that leaves no lane with a second turn.
    const int lane_teams = teams_for<2>(min(tile.pieces, 2 * kWarpSize));
    if (tile.pieces <= 2 * kWarpSize &&
        quads <= kJoinThreads / kWarpSize * (tile.pieces - 1) * lane_teams) {
      join_tile<2>(pending, tile, quads);
    } else {
      join_tile<kLanePieces>(pending, tile, quads);
    }
  });
  pending.wait();  // The next kernel waits only for this one, which must therefore end last.
}

}  // namespace

int64_t decode_tiles_a_kv_head(const CallSizes& sizes) {
  const HeadSets sets(sizes);
  return sets.a_kv_head * ceil_div(ceil_div(sizes.queries, sizes.batch), sets.tile_tokens);
}

int64_t decode_workspace_bytes(const CallSizes& sizes) {
  const int64_t teams = most_splitting_teams(sizes);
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

DecodeTiling DecodeTiling::of(const AttentionProblem& p, int step_keys) {
  const HeadSets sets(CallSizes::of(p));
  const auto divisor = [](int64_t value) { return Divisor(static_cast<int>(value)); };
  return {.tile_heads = divisor(sets.tile_heads),
          .tile_tokens = divisor(sets.tile_tokens),
          .sets_a_kv_head = divisor(sets.a_kv_head),
          .head_sets = divisor(sets.all),
          .step_keys = Divisor(step_keys),
          .most_tile_keys = kvassay::most_tile_keys(p, static_cast<int>(sets.tile_tokens))};
}

DecodeCall DecodeCall::of(const AttentionProblem& problem, int step_keys, int64_t resident_blocks,
                          const Workspace& workspace) {
  const CallSizes sizes = CallSizes::of(problem);
  const HeadSets sets(sizes);
  const int64_t resident_teams = std::max<int64_t>(resident_blocks / sets.all, 1);
  const int64_t tiles =
      sizes.batch * ceil_div(ceil_div(sizes.queries, sizes.batch), sets.tile_tokens);
  const int64_t splitting_teams = even_teams(
      std::min({resident_teams, most_splitting_teams(sizes), workspace.bytes / team_bytes(sizes)}),
      tiles);
  const int64_t whole_teams = std::min(resident_teams, most_tiles(sizes));
  const bool splits = splitting_teams > 1 && 2 * splitting_teams > whole_teams;
  DecodeCall call{.problem = problem,
                  .batch = DecodeBatch::of(problem),
                  .tiling = DecodeTiling::of(problem, step_keys),
                  .cache = CacheRows(problem),
                  .scale = SoftmaxScale::of(problem.scale, problem.softcap),
                  .scratch = {},
                  .teams = Divisor(static_cast<int>(splits ? splitting_teams : whole_teams))};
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
  Kernel<DecodeCall>{join_teams_kernel, kJoinThreads}.launch(blocks(), stream, *this);
}

}  // namespace kvassay
