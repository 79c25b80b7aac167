// Which tile a block takes next. Tiles are numbered by sequence, and a block draws ever higher
// numbers, so it finds each by walking on through the boundaries. No table is built. If the split
// plan has long sequences, a first walk numbers their tiles, and a second walk the others.
#pragma once

#include "optimized/attention/split_plan.cuh"

namespace kvassay {

// What a lane of the walking warp remembers. A warp with few registers keeps it in shared memory.
struct WalkerLane {
  SplitPlan plan;
  bool walks_long_ones;
  bool has_passed_over_any;
  uint32_t rounds;
  int next_sequence;
  Sequence sequence;
  int pieces;
  RunningSum tiles;
  RunningSum split_rows;
  RunningSum partials;
};

// For one whole warp. A lane holds a sequence. With `kMayBePaged`, the rows may be loose too.
// Without `kMaySplit`, the call must allow only one piece.
template <bool kMayBePaged, bool kMaySplit = true>
class TileWalker {
 public:
  __device__ TileWalker(const TensorCoreCall& call, WalkerLane& lane) : call_(call), lane_(lane) {}

  __device__ void begin() const {
    const SplitPlan plan = kMaySplit ? SplitPlan::of<kMayBePaged>(call_) : SplitPlan();
    lane_ = {.plan = plan, .walks_long_ones = plan.has_long_sequences()};
  }

  __device__ Tile next() {
    const uint32_t number = draw();
    uint32_t owners = 0;
    // Unsigned, so that no boundaries, however wrong, lead outside a sequence.
    while ((owners = __ballot_sync(kAllLanes, number - lane_.tiles.before < lane_.tiles.own)) ==
           0) {
      if (lane_.next_sequence >= call_.problem.batch && !begin_second_walk()) return finish();
      read_sequences();
    }
    const int owner = __ffs(static_cast<int>(owners)) - 1;
    const auto its = [&](uint32_t value) { return __shfl_sync(kAllLanes, value, owner); };
    const int pieces = kMaySplit ? static_cast<int>(its(lane_.pieces)) : 1;
    Tile tile = tile_of(lane_.sequence.of_lane(owner), pieces, number - its(lane_.tiles.before),
                        static_cast<int>(its(lane_.split_rows.before)),
                        static_cast<int>(its(lane_.partials.before)));
    if (kMayBePaged) tile.request = lane_.next_sequence - kWarpSize + owner;
    // A short tile is copied sooner than a number is drawn. After a long one, the block should
    // draw only when it is free.
    constexpr int kMostShortKeys = 512;
    if (call_.sharing.draws_tiles && tile.keys <= kMostShortKeys) start_drawing();
    return tile;
  }

 private:
  // Under a causal mask, a call with about three tiles for each block would end unevenly, since
  // the last tiles would still be long. So the first few blocks each take a pair of the longest
  // tiles, and the others take many short ones.
  __device__ uint32_t draw() {
    const uint32_t round = lane_.rounds++;
    const auto pairs = static_cast<uint32_t>(call_.pairing_blocks);
    const bool is_pairing = blockIdx.x < pairs;
    if (is_pairing && round < 2) return round == 0 ? blockIdx.x : 2 * pairs - 1 - blockIdx.x;
    if (round == 0 || !call_.sharing.draws_tiles) {
      if (is_pairing) return UINT32_MAX;
      // There and back, since neighbouring causal tiles get shorter.
      // The same goes for the blocks that share a multiprocessor.
      const auto first_layer = static_cast<uint32_t>(call_.multiprocessors);
      const uint32_t seats = gridDim.x - pairs;
      const uint32_t seat =
          blockIdx.x < first_layer ? blockIdx.x - pairs : gridDim.x - 1 - blockIdx.x + first_layer;
      return 2 * pairs + round * seats + (round % 2 == 0 ? seat : seats - 1 - seat);
    }
    start_drawing();
    has_drawn_ = false;
    return gridDim.x + pairs + __shfl_sync(kAllLanes, drawn_, 0);
  }

  __device__ void start_drawing() {
    if (!has_drawn_ && lane_in_warp() == 0)
      drawn_ = atomicAdd(&call_.sharing.scratch.header->drawn_tiles, 1);
    has_drawn_ = true;
  }

  __device__ bool begin_second_walk() {
    if (!lane_.walks_long_ones || !__any_sync(kAllLanes, lane_.has_passed_over_any)) return false;
    lane_.walks_long_ones = false;
    lane_.next_sequence = 0;
    return true;
  }

  __device__ Tile finish() const {
    if (call_.sharing.most_pieces == 1 || block_in_grid() != 0) return {};
    const auto split_rows = static_cast<int>(lane_.split_rows.total());
    if (lane_in_warp() == 0) {
      call_.sharing.scratch.header->split_rows = split_rows;
      call_.sharing.scratch.header->most_pieces = lane_.plan.most_pieces();
    }
    return {};
  }

  __device__ void read_sequences() {
    const Tiling& tiling = call_.tiling;
    bool is_bad = false;
    lane_.sequence =
        Sequence::read<kMayBePaged>(call_.problem, lane_.next_sequence + lane_in_warp(), is_bad);
    lane_.next_sequence += kWarpSize;
    if (is_bad) flag_bad_data(call_.problem.status);
    const int steps = lane_.sequence.steps(tiling);
    if (steps > 0 && lane_.plan.is_long(steps) != lane_.walks_long_ones) {
      lane_.sequence.queries = 0;
      lane_.has_passed_over_any = true;
    }

    const int wanted = lane_.sequence.queries == 0 ? 1 : lane_.plan.pieces(steps);
    const bool splits_any = lane_.walks_long_ones && lane_.plan.most_pieces() > 1;
    lane_.pieces = splits_any ? reserve_partials(wanted) : 1;
    lane_.tiles.go_on(tiling.runs<kMayBePaged>(lane_.sequence) * tiling.head_sets * lane_.pieces);
    if (splits_any) lane_.split_rows.go_on(lane_.pieces > 1 ? tiling.rows_of(lane_.sequence) : 0);
  }

  // Gives the number of pieces for the lane's sequence, which is 1 if the scratch has no room for
  // it.
  __device__ int reserve_partials(int pieces) const {
    const auto capacity = static_cast<uint32_t>(call_.sharing.scratch.capacity);
    const int64_t partials = int64_t{call_.tiling.rows_of(lane_.sequence)} * pieces;
    const bool is_split = pieces > 1 && partials <= capacity;
    lane_.partials.go_on(is_split ? static_cast<uint32_t>(partials) : 0);
    if (lane_.partials.before + lane_.partials.own <= capacity) return is_split ? pieces : 1;
    lane_.partials = {.before = capacity};  // So the sum cannot wrap round.
    return 1;
  }

  // Which of a sequence's tiles one is.
  struct Position {
    uint32_t later_runs;
    uint32_t head_set;
  };

  // As many heads go together as keep their keys in L2. Among them the last tokens come first,
  // which under a causal mask leaves the short tiles to even out the end.
  __device__ Position position_of(uint32_t from_end, uint32_t runs, int keys, int pieces) const {
    if (runs == 1) return {0, from_end};
    const Tiling& tiling = call_.tiling;
    const auto heads_in_cache = static_cast<uint32_t>(__fdividef(
        static_cast<float>(tiling.keys_in_cache * pieces), static_cast<float>(max(keys, 1))));
    const auto kv_heads = static_cast<uint32_t>(call_.problem.kv_heads);
    const uint32_t together = min(max(heads_in_cache, 1U), kv_heads) * tiling.sets_a_kv_head;
    const uint32_t first_set =
        heads_in_cache >= kv_heads ? 0 : from_end / (together * runs) * together;
    const uint32_t sets = min(together, tiling.head_sets - first_set);
    const uint32_t place = from_end - first_set * runs;
    return {runs - 1 - place / sets, first_set + place % sets};
  }

  __device__ Tile whole_tile(const Sequence& sequence, int later_runs) const {
    const Tiling& tiling = call_.tiling;
    if constexpr (kMayBePaged) {
      const int end_row =
          sequence.queries * tiling.tile_heads - later_runs * tiling.tile_rows.value();
      const int first_row = max(end_row - tiling.tile_rows.value(), 0);
      const int first_token = tiling.token_rows.quotient(first_row);
      const int end_token = tiling.token_rows.quotient_rounded_up(end_row);
      Tile tile =
          sequence.tile<true>(call_.problem, sequence.queries - end_token, end_token - first_token);
      tile.first_row = static_cast<uint8_t>(first_row - first_token * tiling.tile_heads);
      tile.end_row = static_cast<uint16_t>(end_row - first_token * tiling.tile_heads);
      return tile;
    } else {
      const int tokens = tiling.tile_tokens.value();
      return sequence.tile<false>(call_.problem, later_runs * tokens, tokens);
    }
  }

  // A sequence's tiles go piece by piece.
  __device__ Tile tile_of(const Sequence& sequence, int pieces, uint32_t number,
                          int split_rows_before, int partials_before) const {
    const Tiling& tiling = call_.tiling;
    const uint32_t runs = tiling.runs<kMayBePaged>(sequence);
    const uint32_t tiles = runs * tiling.head_sets;
    const uint32_t piece = pieces == 1 ? 0 : number / tiles;
    const Position position =
        position_of((piece + 1) * tiles - 1 - number, runs, sequence.keys, pieces);

    Tile tile = whole_tile(sequence, static_cast<int>(position.later_runs));
    tile.first_head = static_cast<int>(position.head_set) * tiling.tile_heads;
    tile.streams_keys =
        runs == 1 && tiling.has_own_lines && tiling.sets_a_kv_head <= (kMayBePaged ? 2 : 1);
    tile.pieces = pieces;
    tile.piece = static_cast<int>(piece);
    if (pieces == 1) return tile;
    const int earlier_tokens = tile.first_token - sequence.first_query;
    const int earlier_rows = earlier_tokens * tiling.head_sets * tiling.tile_heads;
    tile.first_split_row = split_rows_before + earlier_rows;
    tile.first_partial = partials_before + earlier_rows * pieces;
    keep_keys_of_piece(tile);
    return tile;
  }

  // Pieces get whole steps, and earlier ones the remainder. So the first has keys if any has.
  __device__ void keep_keys_of_piece(Tile& tile) const {
    const Divisor& step_keys = call_.tiling.step_keys;
    const uint32_t steps = step_keys.quotient_rounded_up(max(tile.keys, 1));
    const auto each = static_cast<int>(steps / tile.pieces);
    const auto remainder = static_cast<int>(steps % tile.pieces);
    const auto start_of = [&](int piece) {
      return min((piece * each + min(piece, remainder)) * step_keys.value(), tile.keys);
    };
    tile.keep_keys(start_of(tile.piece), start_of(tile.piece + 1));
  }

  const TensorCoreCall& call_;
  WalkerLane& lane_;
  uint32_t drawn_ = 0;
  bool has_drawn_ = false;
};

}  // namespace kvassay
