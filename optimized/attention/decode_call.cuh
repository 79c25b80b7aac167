// What the decode kernels are told of a call, and how their blocks share it.
//
// A tile has up to 16 rows, in one set of query heads that share their keys. A block has one set,
// or a few neighbouring ones. A team has blocks for all the sets, and they read the same tokens at
// the same time, which memory serves best. The steps of all the call's tiles are laid end to end,
// and each team takes an equal share of that line. So only a team's first and last tile can be
// pieces.
//
// Hopper's kernels share out some paged calls in the same way, with tall tiles of 64 or 128 rows.
#pragma once

#include "optimized/attention/cache_rows.cuh"
#include "optimized/attention/sequence.cuh"
#include "optimized/launch_options.h"

namespace kvassay {

inline constexpr int kDecodeWarps = 4;
inline constexpr int kDecodeThreads = kDecodeWarps * kWarpSize;
inline constexpr int kBandRows = 8;          // A tile has one or two bands of this many rows.
inline constexpr int kMostDecodeSize = 256;  // Of a head.
inline constexpr int kManyQuads = 4;         // For each lane that joins long rows, or tall tiles.

struct HeadSets;

// The shuffle tells the compiler that all lanes agree, so it need not prepare for them to diverge.
__device__ inline int uniform_warp() { return __shfl_sync(kAllLanes, warp_in_block(), 0); }

// Row r of a tile is its token r / tile_heads, in its head r % tile_heads.
struct DecodeTiling {
  static DecodeTiling of(const AttentionProblem& p, const HeadSets& sets, int block_sets,
                         int step_keys, int least_share);

  // A block has `block_sets` sets of heads, and `set_warps` warps for each.
  __host__ __device__ int set_warps() const { return 1 << set_warps_log2; }
  __host__ __device__ int block_sets() const { return kDecodeWarps >> set_warps_log2; }

  Divisor tile_heads;
  Divisor tile_tokens;
  Divisor sets_a_kv_head;
  Divisor team_blocks;
  int set_warps_log2;
  Divisor step_keys;   // Of all the warps of a set together.
  int most_tile_keys;  // A tile's further keys do not count towards its length on the line.
  int least_share;     // The fewest steps that a team is given.
};

// The batch's boundaries. A small call waits for them, so they are read in 32 bits, and without a
// branch.
struct DecodeBatch {
  static bool takes(const AttentionProblem& p);
  static DecodeBatch of(const AttentionProblem& p);

  // It only starts the loads. An index past the batch gives the last sequence's bounds.
  template <bool kIsGuess = false>
  __device__ SequenceBounds<int> bounds_at(int index) const {
    const int at = min(index, size - 1);
    return {query_bounds.get<kIsGuess>(at, at * queries_each),
            query_bounds.get<kIsGuess>(at + 1, (at + 1) * queries_each),
            first_keys.get<kIsGuess>(at, 0), end_keys.get<kIsGuess>(at, 0)};
  }

  // As Sequence::read, from the bounds at that index. `has_bad` is only ever set.
  __device__ Sequence sequence_of(int index, const SequenceBounds<int>& bounds,
                                  bool& has_bad) const {
    const bool is_bad = bounds.are_bad(query_count, most_keys);
    has_bad |= is_bad;
    return is_bad || index >= size ? Sequence{} : Sequence::of(bounds, window_left);
  }

  struct List {
    template <bool kIsGuess>
    __device__ int get(int index, int if_absent) const {
      return data == nullptr ? if_absent : load_input<kIsGuess>(data + int64_t{index} * stride);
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

// What the join needs to know of a team's first tile.
struct alignas(16) JoinJob {
  __device__ bool is_joiner() const { return pieces > 1 && piece >= first_joiner; }

  int request;
  int first_token;
  uint16_t pieces;
  uint16_t piece;
  uint16_t first_joiner;
  uint8_t tokens;
  uint8_t blind_tokens;
};

// The workspace. A tile that teams t to u share has its partial results in the slots from 2t to
// t + u, and the next such tile starts at 2u or later.
struct DecodeScratch {
  float* sums = nullptr;           // [slots, head sets, rows, value size]
  SoftmaxState* states = nullptr;  // [head sets, rows, slots]
  JoinJob* jobs = nullptr;         // [teams]. Only a kernel of tall tiles fills these.
  int rows = 0;                    // The most that a tile has. With 0, no tile is split.
  int slots = 0;
  int slot_sums = 0;  // From one slot to the next.
};

// What one piece of a tile leaves for one row.
struct PartialResult {
  SoftmaxState* state;
  float* sums;
};

struct DecodeCall {
  // A warp has `warp_keys` keys in a step.
  static DecodeCall of(const AttentionProblem& problem, int warp_keys, int64_t resident_blocks,
                       const Workspace& workspace);
  // `most_splitting` is how many teams could gain by sharing tiles. With `joins_many_quads`, each
  // lane of the join takes `kManyQuads` quads of a row, if the values' size allows that.
  static DecodeCall in_teams(const AttentionProblem& problem, const HeadSets& sets,
                             DecodeTiling tiling, int64_t most_splitting, int64_t resident_blocks,
                             bool joins_many_quads, const Workspace& workspace);

  // The places on the line of all steps are counted in 31 bits.
  static bool can_count_steps(const AttentionProblem& p, int step_keys) {
    return p.query_count * (ceil_div(p.most_keys, step_keys) + 1 + kTileCost) < kInt32Max;
  }

  __host__ __device__ int blocks() const { return teams.value() * tiling.team_blocks.value(); }
  bool joins_one_quad() const { return int64_t{row_parts.value()} * kQuad == problem.v.size; }
  void join_pieces(cudaStream_t stream) const;

  __device__ int team() const { return tiling.team_blocks.quotient(block_in_grid()); }

  struct HeadSet {
    int number;
    int kv_head;
    int first_member;  // Of the K/V head's group.
  };
  // One of the block's sets of heads.
  __device__ HeadSet head_set(int index) const {
    const int number =
        (block_in_grid() - team() * tiling.team_blocks.value()) * tiling.block_sets() + index;
    const int kv_head = tiling.sets_a_kv_head.quotient(number);
    return {number, kv_head,
            (number - kv_head * tiling.sets_a_kv_head.value()) * tiling.tile_heads.value()};
  }

  struct Row {
    int token;  // In the tile. It is 0 for a row that is only padding.
    int head;
    bool is_real;
  };
  __device__ Row row_of(const HeadSet& set, int tokens, int row) const {
    const int token = tiling.tile_heads.quotient(row);
    const int member = set.first_member + row - token * tiling.tile_heads.value();
    const bool is_real = token < tokens && member < static_cast<int>(problem.group);
    return {is_real ? token : 0,
            set.kv_head * static_cast<int>(problem.group) + (is_real ? member : 0), is_real};
  }
  // A row's first partial result, in a tile of which this team has the given piece.
  __device__ PartialResult first_partial(int set_number, int row, int piece) const {
    const int first_slot = 2 * (team() - piece);
    const int set_row = set_number * scratch.rows + row;
    return {scratch.states + (set_row * scratch.slots + first_slot),
            scratch.sums +
                (first_slot * scratch.slot_sums + set_row * static_cast<int>(problem.v.size))};
  }
  // The one that this team leaves.
  __device__ PartialResult own_partial(int set_number, int row, int piece) const {
    const PartialResult first = first_partial(set_number, row, piece);
    return {first.state + piece, first.sums + piece * scratch.slot_sums};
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
  Divisor row_parts;  // How many teams of lanes the join has for a row.
  bool has_descales;
};

// How many bands of rows the call's tiles have.
int decode_bands(const AttentionProblem& problem);

// Whether the decode kernel can take a call whose tensors are in aligned packs.
bool fits_decode(const AttentionProblem& problem, const CurrentDevice& device);
void launch_decode_attention(const AttentionProblem& problem, const Workspace& workspace,
                             const CurrentDevice& device, cudaStream_t stream);

}  // namespace kvassay
