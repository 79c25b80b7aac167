// Stores what a lane has summed for its two rows of a tile: in `out` and `lse`, or, for a piece of
// a tile, as partial results in the scratch.
#pragma once

#include "optimized/attention/decode_call.cuh"
#include "optimized/attention/tile_walker.cuh"

namespace kvassay {

// With `kHasTeams`, the tiles were shared out as DecodeCall describes, and the scratch is that
// call's.
template <DType kDtype, bool kMayBePaged, bool kMayBeLoose, bool kHasTeams = false,
          bool kMaySplit = true>
class RowResults {
 public:
  // Does all that needs no sums, so the last of those may still be running. `group` counts the
  // tile's groups of rows, and the sums are those of the values' columns from `first_dim` on.
  __device__ RowResults(const TensorCoreCall& call, const Tile& tile, int group, int first_dim,
                        const RowSoftmax<kDtype>& softmax, float value_descale = 1,
                        const DecodeCall* teams = nullptr)
      : is_partial_(kMaySplit && tile.pieces > 1) {
    Row rows[] = {Row::of(call, tile, group, 0, softmax), Row::of(call, tile, group, 1, softmax)};
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      factors_[row] = rows[row].sees_keys ? __fdividef(1, rows[row].state.total) : 0;
      if (kMayBePaged && !is_partial_ && call.problem.sinks.data != nullptr)
        factors_[row] = rows[row].add_sink(call);
      if (kMayBePaged) factors_[row] *= value_descale;
      targets_[row].columns =
          rows[row].is_real ? static_cast<int>(call.problem.v.size) - first_dim : 0;
    }
    // Four lanes share two rows. Two of them each store what one row has only one of, such as its
    // lse.
    const int place = lane_in_warp() % kRowLanes;
    const Row own = place == 0 ? Row(rows[0]) : Row(rows[1]);
    const bool keeps_books = own.is_real && place < kLaneRows && first_dim == 0;
    if (is_partial_) {
      if constexpr (kHasTeams) {
        const auto partial_of = [&](int row) {
          const int earlier_rows = group * call.tiling.group_rows;
          return teams->own_partial(teams->head_set(0).number, earlier_rows + group_row_of(row),
                                    tile.piece);
        };
#pragma unroll
        for (int row = 0; row < kLaneRows; ++row)
          targets_[row].first = partial_of(row).sums + first_dim;
        if (keeps_books) *partial_of(place).state = own.state;
      } else {
        aim_at_scratch(call, tile, rows, first_dim);
        if (keeps_books) store_partial_state(call, tile, own, value_descale);
      }
    } else {
      aim_at_out(call.problem, tile, rows, first_dim);
      if (keeps_books && call.problem.lse.data != nullptr) store_lse(call, tile, own);
    }
  }

  // With `gives_bfloat16`, `out` has that dtype, although the kernel works in float16.
  template <int kCount>
  __device__ void store(float (&sums)[kCount], bool gives_bfloat16 = false) const {
    if (is_partial_) {
      if constexpr (kHasTeams) {
        return store_quads(sums, targets_);
      } else {
        return store_floats(sums, targets_);
      }
    }
    limit_sums(sums, factors_, largest_of(gives_bfloat16 ? DType::kBfloat16 : kDtype));
    uint32_t averages[kCount / 2];
    if (gives_bfloat16) {
      pack_averages<DType::kBfloat16>(sums, factors_, averages);
    } else {
      pack_averages<kDtype>(sums, factors_, averages);
    }
    store_halves(averages, targets_);
  }

 private:
  __device__ static int group_row_of(int row) {
    return warp_in_block() % 4 * kFragmentRows + lane_row(row);
  }

  struct Row {
    __device__ static Row of(const TensorCoreCall& call, const Tile& tile, int group, int row,
                             const RowSoftmax<kDtype>& softmax) {
      const auto [token, head, is_real] =
          call.tiling.row_of<kMayBeLoose>(tile, group, group_row_of(row));
      return {.token = is_real ? token : 0,
              .head = head,
              .is_real = is_real,
              .sees_keys = tile.keys_of_first + (call.problem.causal ? token : 0) > 0 &&
                           (!kMayBePaged || tile.keys > 0),
              .state = softmax.state(row)};
    }

    // Counts the head's sink in the state, and gives the factor that turns sums into averages.
    __device__ float add_sink(const TensorCoreCall& call) {
      const float sink = call.scale.product_of(call.problem.sink(head));
      const float highest = fmaxf(state.base, sink);
      const float base = highest == -INFINITY ? 0 : highest;
      const float weight = two_to_the(fmaf(state.base - base, call.scale.rate, state.damping));
      state = {highest, 0, weight * state.total + two_to_the((sink - base) * call.scale.rate)};
      return sees_keys ? weight / state.total : 0;
    }

    // Among the split rows of the tile's tokens.
    __device__ int number(const Tiling& tiling) const {
      return token * tiling.head_sets * tiling.tile_heads + head;
    }
    __device__ int first_partial(const Tiling& tiling, const Tile& tile) const {
      return tile.first_partial + number(tiling) * tile.pieces;
    }

    int token;  // In the tile.
    int head;
    bool is_real;  // It is not padding.
    bool sees_keys;
    SoftmaxState state;
  };

  __device__ void aim_at_out(const AttentionProblem& p, const Tile& tile,
                             const Row (&rows)[kLaneRows], int first_dim) {
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      targets_[row].first = p.out.shorts() + p.out.index(tile.first_token + rows[row].token,
                                                         rows[row].head, first_dim);
    }
  }

  __device__ void aim_at_scratch(const TensorCoreCall& call, const Tile& tile,
                                 const Row (&rows)[kLaneRows], int first_dim) {
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      const int partial = rows[row].first_partial(call.tiling, tile) + tile.piece;
      targets_[row].first = call.sharing.scratch.sums + partial * call.problem.v.size + first_dim;
    }
  }

  __device__ static void store_lse(const TensorCoreCall& call, const Tile& tile, const Row& row) {
    call.problem.lse.at(tile.first_token + row.token, row.head) =
        row.state.base * call.scale.scale + __logf(row.state.total * two_to_the(row.state.damping));
  }

  __device__ static void store_partial_state(const TensorCoreCall& call, const Tile& tile,
                                             const Row& row, float value_descale) {
    const AttentionScratch& scratch = call.sharing.scratch;
    const int first_partial = row.first_partial(call.tiling, tile);
    scratch.states[first_partial + tile.piece] = row.state;
    if (tile.piece > 0) return;
    scratch.rows[tile.first_split_row + row.number(call.tiling)] = {
        tile.first_token + row.token,       row.head,      static_cast<uint32_t>(first_partial),
        static_cast<uint32_t>(tile.pieces), row.sees_keys, value_descale};
  }

  bool is_partial_;
  RowTarget targets_[kLaneRows];
  float factors_[kLaneRows];
};

}  // namespace kvassay
