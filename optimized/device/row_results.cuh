// Stores what a lane has summed for its two rows of a tile: in `out` and `lse`, or, for a piece of
// a tile, as partial results in the scratch.
#pragma once

#include "optimized/device/tile_walker.cuh"

namespace kvassay {

template <DType kDtype>
class RowResults {
 public:
  // Does all that needs no sums, so the last of those may still be running. `group` counts the
  // tile's groups of rows, and the sums are those of the values' columns from `first_dim` on.
  __device__ RowResults(const TensorCoreCall& call, const Tile& tile, int group, int first_dim,
                        const RowSoftmax<kDtype>& softmax)
      : is_partial_(tile.pieces > 1) {
    const Tiling& tiling = call.tiling;
    const AttentionProblem& p = call.problem;
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      const int group_row = warp_in_block() % 4 * kFragmentRows + lane_row(row);
      const int group_token = tiling.token_of(group_row);
      const int token = group * tiling.group_tokens + group_token;
      const bool is_real = group_token < tiling.group_tokens && token < tile.tokens;
      const Row place{.token = is_real ? token : 0,
                      .head = tile.first_head + group_row - group_token * tiling.tile_heads,
                      .sees_keys = tile.keys_of_first + (p.causal ? token : 0) > 0,
                      .keeps_books = is_real && first_lane_column() == 0 && first_dim == 0};
      const SoftmaxState state = softmax.state(row);
      factors_[row] = place.sees_keys ? __fdividef(1, state.total) : 0;
      targets_[row] = {is_partial_ ? close_partial(call, tile, place, state, first_dim)
                                   : close_whole(call, tile, place, state, first_dim),
                       is_real ? static_cast<int>(p.v.size) - first_dim : 0};
    }
  }

  template <int kCount>
  __device__ void store(float (&sums)[kCount]) const {
    if (is_partial_) return store_floats(sums, targets_);
    uint32_t averages[kCount / 2];
    pack_averages<kDtype>(sums, factors_, averages);
    store_halves(averages, targets_);
  }

 private:
  struct Row {
    int token;  // In the tile.
    int head;
    bool sees_keys;
    bool keeps_books;  // This lane stores what the row has only one of.
  };

  // These two give the place of the row's first sum.
  __device__ static void* close_whole(const TensorCoreCall& call, const Tile& tile, const Row& row,
                                      const SoftmaxState& state, int first_dim) {
    const AttentionProblem& p = call.problem;
    const int token = tile.first_token + row.token;
    if (row.keeps_books && p.lse.data != nullptr) {
      p.lse.at(token, row.head) =
          state.base * call.scale.scale + __logf(state.total * two_to_the(state.damping));
    }
    return p.out.shorts() + p.out.index(token, row.head, first_dim);
  }

  __device__ static void* close_partial(const TensorCoreCall& call, const Tile& tile,
                                        const Row& row, const SoftmaxState& state, int first_dim) {
    const AttentionScratch& scratch = call.sharing.scratch;
    const int later_rows = row.token * call.tiling.head_sets * call.tiling.tile_heads + row.head;
    const int first_partial = tile.first_partial + later_rows * tile.pieces;
    const int partial = first_partial + tile.piece;
    if (row.keeps_books) scratch.states[partial] = state;
    if (row.keeps_books && tile.piece == 0) {
      scratch.rows[tile.first_split_row + later_rows] = {
          tile.first_token + row.token, row.head, first_partial, static_cast<int16_t>(tile.pieces),
          row.sees_keys};
    }
    return scratch.sums + partial * call.problem.v.size + first_dim;
  }

  bool is_partial_;
  RowTarget targets_[kLaneRows];
  float factors_[kLaneRows];
};

}  // namespace kvassay
