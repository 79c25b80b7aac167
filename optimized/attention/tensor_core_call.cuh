// What the tensor-core attention kernels are told of a call: its tensors, the shape of its tiles,
// and how the blocks share them.
//
// Row r of a tile is its token r / tile_heads, in its head r % tile_heads. A block attends to a
// tile's keys a step at a time.
//
// If the heads do not divide 64, whole tokens leave some of a group's 64 rows unused. A kernel that
// gathers its queries can have loose rows instead: a tile or a group may then begin or end in the
// middle of a token's heads. Code with `kMayBeLoose` set serves both kinds of tile.
#pragma once

#include "optimized/attention/attention_problem.cuh"
#include "optimized/attention/attention_scratch.cuh"
#include "optimized/attention/sequence.cuh"
#include "optimized/device/divisor.cuh"
#include "optimized/launch_options.h"

namespace kvassay {

// Four warps share this many rows, and a tile has one or more such groups.
inline constexpr int kGroupRows = 64;

// A variant whose name ends in this splits keys as finely as it can, so that small calls test that.
inline constexpr std::string_view kSplitSuffix = "_split";

// How the blocks of a launch share the work. It never depends on the sequences' lengths, so a
// captured graph stays right when they change.
struct Sharing {
  // It makes do with whatever workspace the options have.
  static Sharing of(const AttentionProblem& problem, const LaunchOptions& options);

  AttentionScratch scratch = {};
  // Each block takes a tile when it is free, which evens out tiles of unlike length better than
  // taking turns does. It needs the scratch's header.
  bool draws_tiles = false;
  int most_pieces = 1;         // That a sequence's keys may be split into.
  bool splits_finely = false;  // Into as many pieces as fit, whether or not that pays.
};

struct TileRow {
  int token;  // In the tile.
  int head;
  bool is_real;  // It is not padding.
};

struct Tiling {
  // A tile has `tile_rows` rows, of which each group but the last has `group_rows`.
  static Tiling with_rows(const AttentionProblem& p, int tile_heads, int group_rows, int tile_rows,
                          int step_keys);
  // A tile has `groups` full groups of rows.
  static Tiling with_loose_rows(const AttentionProblem& p, int groups, int step_keys);

  // How many tiles a sequence of the average length has, in all heads.
  int64_t usual_tiles(const AttentionProblem& p) const {
    return ceil_div(ceil_div(p.query_count, p.batch) * tile_heads, tile_rows.value()) * head_sets;
  }

  // The token of one of a tile's first 256 rows, without a division.
  __device__ int token_of(int row) const { return row * head_reciprocal >> 16; }

  __device__ int first_row_of(const Tile& tile, int group) const {
    return tile.first_row + group * group_rows;
  }

  // `row` counts within the group.
  template <bool kMayBeLoose>
  __device__ TileRow row_of(const Tile& tile, int group, int row) const {
    if constexpr (kMayBeLoose) {
      const int first = first_row_of(tile, group);
      const int token = token_of(first + row);
      return {token, tile.first_head + first + row - token * tile_heads,
              row < min(group_rows, tile.end_row - first)};
    } else {
      const int group_token = token_of(row);
      const int token = group * group_tokens + group_token;
      return {token, tile.first_head + row - group_token * tile_heads,
              token < min(tile.tokens, (group + 1) * group_tokens)};
    }
  }

  // How many tiles a sequence has for each set of heads.
  template <bool kMayBeLoose>
  __device__ uint32_t runs(const Sequence& sequence) const {
    if constexpr (kMayBeLoose) {
      return sequence.queries == 0 ? 0
                                   : tile_rows.quotient_rounded_up(sequence.queries * tile_heads);
    } else {
      return sequence.runs(*this);
    }
  }

  // Of a sequence, in all heads.
  __device__ int rows_of(const Sequence& sequence) const {
    return sequence.queries * head_sets * tile_heads;
  }

  int group_tokens;  // With loose rows, these two are rounded down.
  Divisor tile_tokens;
  int tile_heads;
  int head_reciprocal;  // 2^16 / tile_heads, rounded up.
  int head_sets;        // All heads, over `tile_heads`.
  int sets_a_kv_head;
  Divisor step_keys;
  Divisor group;      // The query heads of a K/V head.
  int keys_in_cache;  // Of one head, with their values.
  int most_tile_keys;
  bool has_own_lines;
  int group_rows;  // That are in use.
  Divisor tile_rows;
  Divisor token_rows;  // The same as `tile_heads`.
};

struct TensorCoreCall {
  // `resident_blocks` is how many blocks of the kernel the device holds at once.
  static TensorCoreCall of(const AttentionProblem& problem, const Tiling& tiling,
                           const Sharing& sharing, int64_t resident_blocks,
                           const CurrentDevice& device);

  // Launches `attend`, which is given the number of blocks, with what must come before and after.
  template <class Attend>
  void launch(cudaStream_t stream, Attend attend) const {
    if (sharing.draws_tiles) clear_drawn_tiles(stream);
    attend(blocks);
    if (sharing.most_pieces > 1) join_pieces(stream);
  }
  void clear_drawn_tiles(cudaStream_t stream) const;
  void join_pieces(cudaStream_t stream) const;

  AttentionProblem problem;
  Tiling tiling;
  Sharing sharing;
  SoftmaxScale scale;
  int blocks;
  int pairing_blocks;  // Each takes two of the longest tiles. They are fewer than `blocks`.
  int multiprocessors;
  float block_share;  // One over the number of blocks that the device holds at once.
  // The time of a block's step on an idle card, as a share of its time on a busy one.
  float idle_step_time;
  float fill;        // The share of a tile's rows that the average sequence fills.
  float most_waves;  // How often the card can be filled with pieces before the scratch is full.
};

void launch_mma_attention(const AttentionProblem& problem, const Sharing& sharing,
                          const CurrentDevice& device, cudaStream_t stream);
int mma_attention_shared_bytes(const AttentionProblem& problem);

// In multi-head latent attention (MLA), q and k have the rotary part of a head, and qv and v the
// latent part.
inline constexpr int kMostRotarySize = 64;
inline constexpr int kMostLatentSize = 512;

}  // namespace kvassay
