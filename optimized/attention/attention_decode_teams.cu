// Sizes a call's teams and their workspace, and joins the tiles that teams have shared.
#include <bit>
#include <cstring>

#include "core/arithmetic.h"
#include "optimized/attention/call_sizes.cuh"
#include "optimized/attention/decode_walker.cuh"
#include "optimized/attention/join.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {
namespace {

constexpr int kPiecesALane = 4;
constexpr int kManyQuads = 4;  // For each lane that joins long rows, or tall tiles.
constexpr int kMostJoinThreads = 512;
// Of rows, in all teams together. More than these gain nothing on any card.
constexpr int64_t kMostBandsAtOnce = 1024;
constexpr int64_t kMostTallTilesAtOnce = 288;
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
  // For tall tiles. `heads` must divide the group.
  HeadSets(const CallSizes& sizes, int64_t heads, int groups)
      : a_kv_head(sizes.heads / sizes.kv_heads / heads),
        all(sizes.heads / heads),
        tile_heads(heads),
        bands(groups * kGroupRows / kBandRows),
        tile_tokens(kGroupRows / heads * groups),
        tile_rows(tile_heads * std::min(tile_tokens, sizes.queries)) {}

  int64_t a_kv_head;
  int64_t all;
  int64_t tile_heads;
  int64_t bands;
  int64_t tile_tokens;
  int64_t tile_rows;
};

int64_t most_tiles(const CallSizes& sizes, const HeadSets& sets) {
  return std::min(sizes.queries, sizes.queries / sets.tile_tokens + sizes.batch);
}

// The tiles that a set of heads has for the average sequence.
int64_t usual_runs(const CallSizes& sizes, const HeadSets& sets) {
  return ceil_div(ceil_div(sizes.queries, sizes.batch), sets.tile_tokens);
}

// The most teams that could each have a piece of `piece_keys` keys.
int64_t most_splitting_teams(const CallSizes& sizes, int64_t piece_keys) {
  if (sizes.most_keys <= kMostUnsplitKeys) return 1;
  const HeadSets sets(sizes);
  const int64_t pieces = most_tiles(sizes, sets) * ceil_div(sizes.most_keys, piece_keys);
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
  const int64_t steps = most_tiles(sizes, sets) * ceil_div(sizes.most_keys, step_keys);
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

int64_t partial_bytes(int64_t value_size) {
  return static_cast<int64_t>(sizeof(SoftmaxState) + value_size * sizeof(float));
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
    const HeadSets sets(sizes, heads, groups);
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

DecodeTiling tiling_of(const AttentionProblem& p, const HeadSets& sets, int block_sets,
                       int step_keys, int least_share) {
  const auto divisor = [](int64_t value) { return Divisor(static_cast<int>(value)); };
  return {.tile_heads = divisor(sets.tile_heads),
          .tile_tokens = divisor(sets.tile_tokens),
          .sets_a_kv_head = divisor(sets.a_kv_head),
          .team_blocks = divisor(sets.all / block_sets),
          .set_warps_log2 = std::countr_zero(static_cast<unsigned>(kDecodeWarps / block_sets)),
          .step_keys = Divisor(step_keys),
          .most_tile_keys = most_tile_keys(p, static_cast<int>(sets.tile_tokens)),
          .least_share = least_share};
}

// `most_splitting` is how many teams could gain by sharing tiles.
DecodeCall call_of(const AttentionProblem& problem, const HeadSets& sets, DecodeTiling tiling,
                   int64_t most_splitting, int64_t resident_blocks, const Workspace& workspace) {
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
  const bool is_tall = sets.bands * kBandRows >= kGroupRows;
  const bool joins_many_quads = (is_tall || sizes.value_size > kMostDecodeSize) &&
                                sizes.value_size % (kManyQuads * kQuad) == 0;
  const int lane_quads = joins_many_quads ? kManyQuads : 1;
  return {.problem = problem,
          .batch = DecodeBatch::of(problem),
          .tiling = tiling,
          .cache = CacheRows(problem),
          .scale = SoftmaxScale::of(problem.scale, problem.softcap),
          .scratch = splits ? scratch.lay_out(workspace, splitting_teams) : DecodeScratch{},
          .teams = Divisor(static_cast<int>(splits ? splitting_teams : whole_teams)),
          .row_parts = Divisor(static_cast<int>(sizes.value_size) / (lane_quads * kQuad)),
          .has_tall_tiles = is_tall,
          .has_descales = problem.q_descale.data != nullptr || problem.k_descale.data != nullptr ||
                          problem.v_descale.data != nullptr};
}

// The teams whose first tile is a piece of this one share the work of joining it. The block has
// 2^set_warps_log2 warps for each of its sets of heads.
template <int kQuads, int kPieces = kPiecesALane, bool kDiscards = false>
__device__ void join_tile(const Pending<DecodeCall>& pending, const JoinJob& tile,
                          int set_warps_log2) {
  const DecodeCall& call = pending.before_waiting();
  const AttentionProblem& p = call.problem;
  const int warp = uniform_warp();
  const DecodeCall::HeadSet set = call.head_set(warp >> set_warps_log2);
  const int set_warps = 1 << set_warps_log2;
  const int set_warp = warp & (set_warps - 1);
  constexpr int kMergedParts = kPiecesALane / kPieces;  // With fewer pieces, a lane has more quads.
  const int row_parts = call.row_parts.value() / kMergedParts;
  const int parts = tile.tokens * call.tiling.tile_heads.value() * row_parts;
  const int lane_teams = teams_for<kPieces>(tile.pieces);
  const int joiners = tile.pieces - tile.first_joiner;
  const float value_descale = call.has_descales ? p.descales(tile.request, set.kv_head).values : 1;
#pragma unroll 1
  for (int first = (set_warp * joiners + tile.piece - tile.first_joiner) * lane_teams;
       first < parts; first += set_warps * joiners * lane_teams) {
    const int part = first + (lane_in_warp() & (lane_teams - 1));
    const int row = part < parts ? call.row_parts.quotient(part * kMergedParts) : 0;
    const int dim = part < parts ? (part - row * row_parts) * kQuad : 0;
    const DecodeCall::Row place = call.row_of(set, tile.tokens, row);
    const bool is_real = part < parts && place.is_real;
    const float sink = p.sink(place.head);
    const PartialResult partial = call.first_partial(set.number, row, tile.piece);
    const PartialQuads partials{partial.state, partial.sums + dim, call.scratch.slot_sums,
                                is_real ? tile.pieces : 0};
    JoinedQuads<kQuads> joined(sink, call.scale, row_parts * kQuad);
    pending.wait();
    joined.template add_all<kPieces>(partials, tile.pieces, lane_teams, call.scale);
    if (is_real && lane_in_warp() < lane_teams) {
      joined.store_result(p, call.scale, tile.first_token + place.token, place.head, dim,
                          place.token >= tile.blind_tokens, value_descale);
    }
    if constexpr (kDiscards)
      discard_sums<kQuads, kPieces>(call.scratch.sums, partials, lane_teams, row_parts * kQuad);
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
  const JoinJob job = walker.next().join_job();
  if (job.is_joiner())
    join_tile<kQuads>(pending, job, pending.before_waiting().tiling.set_warps_log2);
  pending.wait();  // The next kernel waits only for this one, which must therefore end last.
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
    join_tile<2 * kManyQuads, 2, /*kDiscards=*/true>(pending, job, warps_log2);
  } else if (job.is_joiner()) {
    join_tile<kManyQuads, kPiecesALane, /*kDiscards=*/true>(pending, job, warps_log2);
  }
  pending.wait();  // This one too must end last.
}

}  // namespace

int decode_bands(const AttentionProblem& problem) {
  return static_cast<int>(HeadSets(CallSizes::of(problem)).bands);
}

int64_t decode_tiles_a_kv_head(const CallSizes& sizes) {
  const HeadSets sets(sizes);
  return sets.a_kv_head * usual_runs(sizes, sets);
}

int64_t decode_workspace_bytes(const CallSizes& sizes) {
  return ScratchSize(sizes, HeadSets(sizes)).bytes(most_splitting_teams(sizes, kLeastPieceKeys));
}

// It does not know the device, on which the tiles' heads depend, so it counts every row twice.
int64_t tall_tiles_workspace_bytes(const CallSizes& sizes) {
  if (sizes.most_keys <= kLeastPieceKeys) return 0;
  const int64_t most_rows =
      std::min(kMostTallTilesAtOnce * kGroupRows,
               saturating_multiply(2 * sizes.rows(), ceil_div(sizes.most_keys, kLeastPieceKeys)));
  return std::min(2 * most_rows * partial_bytes(sizes.value_size), kMostScratchBytes);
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

DecodeCall DecodeCall::of(const AttentionProblem& problem, int warp_keys, int64_t resident_blocks,
                          const Workspace& workspace) {
  const CallSizes sizes = CallSizes::of(problem);
  const HeadSets sets(sizes);
  const bool has_workspace = workspace.bytes >= decode_workspace_bytes(sizes);
  const int block_sets =
      has_workspace ? block_sets_for(problem, sets, warp_keys, resident_blocks) : 1;
  const int step_keys = (problem.qv.size > 0 ? 1 : kDecodeWarps / block_sets) * warp_keys;
  const DecodeTiling tiling = tiling_of(problem, sets, block_sets, step_keys,
                                        least_share_for(sizes, step_keys, resident_blocks));
  const int64_t most_splitting =
      tiling.most_tile_keys > kMostUnsplitSteps * step_keys
          ? most_splitting_teams(sizes, int64_t{tiling.least_share} * step_keys)
          : 1;
  return call_of(problem, sets, tiling, most_splitting, resident_blocks, workspace);
}

DecodeCall DecodeCall::of_tall_tiles(const AttentionProblem& problem, int groups,
                                     int64_t resident_blocks, const Workspace& workspace,
                                     bool splits_finely) {
  const CallSizes sizes = CallSizes::of(problem);
  // In invariant mode, neither a tile's rows nor its keys may depend on the rest of the batch.
  const HeadSets sets(sizes,
                      problem.is_invariant ? Tiling::of(problem, 1, kTallStepKeys).tile_heads
                                           : heads_in_a_tall_tile(sizes, groups, resident_blocks),
                      groups);
  const int least_share = splits_finely || groups > 1 ? 1 : 2;
  const DecodeTiling tiling = tiling_of(problem, sets, 1, groups * kTallStepKeys, least_share);
  const int64_t steps = ceil_div(tiling.most_tile_keys, kTallStepKeys);
  const int64_t tiles = most_tiles(sizes, sets);
  const int64_t most_splitting = problem.is_invariant ? 1
                                 : splits_finely
                                     ? tiles * steps
                                     : gaining_tall_teams(tiles, steps, resident_blocks / sets.all);
  return call_of(problem, sets, tiling, most_splitting, resident_blocks, workspace);
}

void DecodeCall::join_pieces(cudaStream_t stream) const {
  const bool takes_one_quad = int64_t{row_parts.value()} * kQuad == problem.v.size;
  Kernel<DecodeCall> kernel{takes_one_quad ? join_teams_kernel<1> : join_teams_kernel<kManyQuads>,
                            kDecodeThreads};
  if (has_tall_tiles && !takes_one_quad) {
    const bool has_long_rows = problem.v.size > kMostDecodeSize;
    kernel = {join_tall_tiles_kernel, has_long_rows ? kMostJoinThreads : kMostJoinThreads / 2};
  }
  kernel.launch(blocks(), stream, *this);
}

}  // namespace kvassay
