// A tile is some tokens of one sequence, in some query heads that share their keys.
#pragma once

#include "optimized/attention/attention_problem.cuh"
#include "optimized/attention/row_softmax.cuh"
#include "optimized/attention/softcap.cuh"

namespace kvassay {

// The keys from `first` to before `end`, counted from a tile's first.
struct SeenKeys {
  int first;
  int end;
};

// A tile, or a piece of one: the same rows with only some of their keys.
struct Tile {
  // The keys that one of its tokens sees. The range may be empty, or the wrong way round.
  __device__ SeenKeys seen_by(const AttentionProblem& p, int token) const {
    return {static_cast<int>(p.window_left) < 0 ? 0 : hidden_from_first + token,
            min(keys_of_first + (p.causal ? token : 0), keys)};
  }

  // Narrows it to the keys from `start` to before `end`.
  __device__ void keep_keys(int start, int end) {
    keys = end - start;
    first_key += start;
    keys_of_first -= start;
    hidden_from_first -= start;
  }

  int request;
  int first_token;
  int tokens;  // 0 after the last tile.
  int first_head;
  int first_key;
  int keys;               // Up to the last that its last token sees.
  int keys_of_first;      // The same for its first token. It may be more than `keys`, or negative.
  int hidden_from_first;  // The keys before the first token's window. It is 0 or negative.
  bool streams_keys;      // No other tile needs these keys, or only one that runs beside it.
  // Only for loose rows, which tensor_core_call.cuh describes. They count from the first token's
  // row in the first head.
  uint8_t first_row;
  uint16_t end_row;

  int pieces;  // 1 unless it is a piece. Only then do the others count.
  int piece;
  // Where the scratch has the first token's row in head 0, and that row's first partial result.
  int first_split_row;
  int first_partial;
};

// Applies the descales and the softcap to products. SoftmaxScale::of() knows what is left to apply.
template <int kCount>
__device__ void shape_products(float (&products)[kCount], const float (&descales)[kLaneRows],
                               const SoftmaxScale& scale) {
  scale_rows(products, descales);
  if (scale.before_cap == 0) return;
#pragma unroll
  for (float& product : products) product = capping_tanh(product * scale.before_cap);
}

// Hides from each of a lane's two rows the keys that it does not see. The products are those of the
// keys from `start` on.
template <int kCount>
__device__ void mask_unseen(float (&products)[kCount], const SeenKeys (&seen)[kLaneRows],
                            int start) {
  const auto column_of = [&](int key) { return min(max(key, start), start + 2 * kCount) - start; };
  if (min(seen[0].end, seen[1].end) < start + 2 * kCount)
    mask(products, column_of(seen[0].end), column_of(seen[1].end));
  if (max(seen[0].first, seen[1].first) > start)
    mask</*kHidesEarlier=*/true>(products, column_of(seen[0].first), column_of(seen[1].first));
}

}  // namespace kvassay
