// What the decode kernels are told of a call, and how their blocks share it.
//
// A tile has up to 16 rows. A team has one block for each set of query heads, and all its blocks
// read the same tokens at the same time, which memory serves best. The steps of all the call's
// tiles are laid end to end, and each team takes an equal share of that line. So only a team's
// first and last tile can be pieces. Every warp works this out for itself from the lengths on the
// device, so a captured graph stays right when they change.
#pragma once

#include "optimized/attention/cache_rows.cuh"
#include "optimized/attention/sequence.cuh"
#include "optimized/launch_options.h"

namespace kvassay {

inline constexpr int kDecodeWarps = 4;
inline constexpr int kDecodeThreads = kDecodeWarps * kWarpSize;
inline constexpr int kMostDecodeSize = 256;  // Of a head.

// Row r of a tile is its token r / tile_heads, in its head r % tile_heads.
struct DecodeTiling {
  static DecodeTiling of(const AttentionProblem& p, int step_keys);

  Divisor tile_heads;
  Divisor tile_tokens;
  Divisor sets_a_kv_head;
  Divisor head_sets;
  Divisor step_keys;  // Of all a block's warps together.
  int most_tile_keys;
};

// The batch's boundaries. A small call waits for them, so they are read in 32 bits, and without a
// branch.
struct DecodeBatch {
  static bool takes(const AttentionProblem& p);
  static DecodeBatch of(const AttentionProblem& p);

  // As Sequence::read, but `has_bad` is only ever set.
  __device__ Sequence read(int index, bool& has_bad) const {
    const int at = min(index, size - 1);
    const SequenceBounds<int> bounds{query_bounds.get(at, at * queries_each),
                                     query_bounds.get(at + 1, (at + 1) * queries_each),
                                     first_keys.get(at, 0), end_keys.get(at, 0)};
    const bool is_bad = bounds.are_bad(query_count, most_keys);
    has_bad |= is_bad;
    return is_bad || index >= size ? Sequence{} : Sequence::of(bounds, window_left);
  }

  struct List {
    __device__ int get(int index, int if_absent) const {
      return data == nullptr ? if_absent : __ldg(data + int64_t{index} * stride);
    }

    const int32_t* data;
    int stride;
  };

  List query_bounds;
  List first_keys;
  List end_keys;
  int size;
  int queries_each;
  int query_count;
  int most_keys;
  int window_left;
};

// The workspace. A tile that teams t to u share has its partial results in the slots from 2t on,
// and the next such tile starts at 2u or later.
struct DecodeScratch {
  SoftmaxState* states = nullptr;  // [head sets, rows, 2 teams]
  float* sums = nullptr;           // The same, times the value size.
  int rows = 0;                    // The most that a tile has. With 0, no tile is split.
};

// How the line of all steps is cut into the teams' shares. If a batch has one length, and its size
// divides the number of teams or is a multiple of it, every tile starts where a share does.
class Shares {
 public:
  __device__ Shares(int length, const Divisor& teams)
      : teams_(teams), length_(max(length, teams.value())), each_(teams.quotient(length_)) {}

  __device__ uint32_t begin(int team) const {
    return team * each_ + teams_.quotient(team * (length_ - each_ * teams_.value()));
  }
  // The last team also has any place past the line's end.
  __device__ int team_at(uint32_t place) const {
    const float guess = __fdividef(static_cast<float>(place) + 0.5F, static_cast<float>(length_)) *
                        static_cast<float>(teams_.value());
    const int team = static_cast<int>(fminf(guess, static_cast<float>(teams_.value() - 1)));
    if (begin(team) > place) return team - 1;
    return team + 1 < teams_.value() && begin(team + 1) <= place ? team + 1 : team;
  }

 private:
  const Divisor& teams_;
  int length_;
  int each_;
};

struct DecodeCall {
  static DecodeCall of(const AttentionProblem& problem, int step_keys, int64_t resident_blocks,
                       const Workspace& workspace);

  int blocks() const { return teams.value() * tiling.head_sets.value(); }
  void join_pieces(cudaStream_t stream) const;

  __device__ int team() const { return tiling.head_sets.quotient(block_in_grid()); }
  __device__ int head_set() const { return block_in_grid() - team() * tiling.head_sets.value(); }
  __device__ int kv_head() const { return tiling.sets_a_kv_head.quotient(head_set()); }

  struct Row {
    int token;  // In the tile. It is 0 for a row that is only padding.
    int head;
    bool is_real;
  };
  __device__ Row row_of(const Tile& tile, int row) const {
    const int token = tiling.tile_heads.quotient(row);
    const int set = head_set() - kv_head() * tiling.sets_a_kv_head.value();
    const int member = (set - token) * tiling.tile_heads.value() + row;
    const bool is_real = token < tile.tokens && member < static_cast<int>(problem.group);
    return {is_real ? token : 0,
            kv_head() * static_cast<int>(problem.group) + (is_real ? member : 0), is_real};
  }
  __device__ int first_partial(const Tile& tile, int row) const {
    return (head_set() * scratch.rows + row) * 2 * teams.value() + tile.first_partial;
  }

  // Visits the team's tiles, each with the team's share of its keys. With `kOnlyFirst` it visits
  // only the first, with all of its keys, and writes nothing. A whole warp calls this.
  template <bool kOnlyFirst = false, class Visit>
  __device__ void for_each_tile(Visit visit) const {
    bool has_bad = false;
    Sequence own = batch.read(lane_in_warp(), has_bad);
    const uint32_t later_cost = cost_after_first_warpful(has_bad);
    if (!kOnlyFirst && has_bad && block_in_grid() == 0) flag_bad_data(problem.status);
    RunningSum costs;
    costs.go_on(cost_of(own));
    // Only bad boundaries can give more than the limit, and with it no place wraps round.
    const auto total = static_cast<int>(min(costs.total() + later_cost, uint32_t{kInt32Max}));
    const Shares shares(total, teams);
    const uint32_t begin = shares.begin(team());
    const uint32_t end = shares.begin(team() + 1);
    for (int first = 0;;) {
      const bool is_ours = costs.own > 0 && costs.before < end && costs.before + costs.own > begin;
      for (uint32_t lanes = __ballot_sync(kAllLanes, is_ours); lanes != 0; lanes &= lanes - 1) {
        const int lane = __ffs(static_cast<int>(lanes)) - 1;
        visit_sequence<kOnlyFirst>(first + lane, own.of_lane(lane),
                                   __shfl_sync(kAllLanes, costs.before, lane), shares, visit);
        if (kOnlyFirst) return;
      }
      first += kWarpSize;
      if (first >= batch.size || costs.total() >= end) return;
      own = batch.read(first + lane_in_warp(), has_bad);
      costs.go_on(cost_of(own));
    }
  }

  // Starting and ending a tile takes about as long as this many steps.
  static constexpr int kTileCost = 1;

  AttentionProblem problem;
  DecodeBatch batch;
  DecodeTiling tiling;
  CacheRows cache;
  SoftmaxScale scale;
  DecodeScratch scratch;
  Divisor teams;

 private:
  __device__ uint32_t cost_of(const Sequence& sequence) const {
    return sequence.runs(tiling) * (sequence.steps(tiling) + kTileCost);
  }

  __device__ uint32_t cost_after_first_warpful(bool& has_bad) const {
    constexpr int kReadsInFlight = 4;
    if (batch.size <= kWarpSize) return 0;
    uint32_t cost = 0;
#pragma unroll 1
    for (int first = kWarpSize; first < batch.size; first += kReadsInFlight * kWarpSize) {
#pragma unroll
      for (int i = 0; i < kReadsInFlight; ++i)
        cost += cost_of(batch.read(first + i * kWarpSize + lane_in_warp(), has_bad));
    }
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) cost += __shfl_xor_sync(kAllLanes, cost, step);
    return cost;
  }

  // The sequence's first tile starts at `place` on the line.
  template <bool kOnlyFirst, class Visit>
  __device__ void visit_sequence(int request, const Sequence& sequence, uint32_t place,
                                 const Shares& shares, Visit& visit) const {
    const uint32_t begin = shares.begin(team());
    const uint32_t end = shares.begin(team() + 1);
    const uint32_t steps = sequence.steps(tiling);
    const uint32_t runs = sequence.runs(tiling);
    const uint32_t cost = steps + kTileCost;
    for (uint32_t run = runs == 1 || place >= begin ? 0 : (begin - place) / cost; run < runs;
         ++run) {
      const uint32_t start = place + run * cost;
      if (start >= end) return;
      // Without a workspace, the team that begins a tile takes all of it.
      const bool may_split = scratch.rows > 0;
      if (start < begin && (!may_split || start + steps <= begin)) continue;
      Tile tile = sequence.tile<true>(problem, static_cast<int>(run) * tiling.tile_tokens.value(),
                                      tiling.tile_tokens.value());
      tile.request = request;
      if (may_split && (start < begin || start + steps > end)) {
        const auto key_at = [&](uint32_t at) {
          const uint32_t step = min(max(at, start) - start, steps);
          return min(static_cast<int>(step) * tiling.step_keys.value(), tile.keys);
        };
        if (!kOnlyFirst) tile.keep_keys(key_at(begin), key_at(end));
        const int first_team = shares.team_at(start);
        tile.pieces = shares.team_at(start + steps - 1) - first_team + 1;
        tile.piece = team() - first_team;
        tile.first_partial = 2 * first_team;
      }
      visit(tile);
      if (kOnlyFirst) return;
    }
  }
};

// Whether the decode kernel can take a call whose tensors are in aligned packs.
bool fits_decode(const AttentionProblem& problem, const CurrentDevice& device);
void launch_decode_attention(const AttentionProblem& problem, const Workspace& workspace,
                             const CurrentDevice& device, cudaStream_t stream);

}  // namespace kvassay
