// The sizes from which the host plans a call's teams, which decode_call.cuh describes.
#pragma once

#include <algorithm>
#include <bit>

#include "optimized/attention/call_sizes.cuh"
#include "optimized/attention/decode_call.cuh"

namespace kvassay {

inline constexpr int64_t kLeastPieceKeys = 64;  // Two steps of the kernel whose steps are shortest.
// Joining takes longer than a block needs for this many steps.
inline constexpr int64_t kMostUnsplitSteps = 4;

// How a call's query heads are cut into sets, and its tokens into tiles.
struct HeadSets {
  HeadSets(const CallSizes& sizes, int64_t sets_a_kv_head, int64_t heads, int64_t tokens)
      : a_kv_head(sets_a_kv_head),
        all(sets_a_kv_head * sizes.kv_heads),
        tile_heads(heads),
        tile_tokens(tokens),
        tile_rows(heads * std::min(tokens, sizes.queries)) {}

  int64_t a_kv_head;
  int64_t all;
  int64_t tile_heads;
  int64_t tile_tokens;
  int64_t tile_rows;
};

inline int64_t most_tiles(const CallSizes& sizes, const HeadSets& sets) {
  return std::min(sizes.queries, sizes.queries / sets.tile_tokens + sizes.batch);
}

// The tiles that a set of heads has for the average sequence.
inline int64_t usual_runs(const CallSizes& sizes, const HeadSets& sets) {
  return ceil_div(ceil_div(sizes.queries, sizes.batch), sets.tile_tokens);
}

// What one piece of a tile leaves in the workspace for one row.
inline int64_t partial_bytes(int64_t value_size) {
  return static_cast<int64_t>(sizeof(SoftmaxState) + value_size * sizeof(float));
}

}  // namespace kvassay
