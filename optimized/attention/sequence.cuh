// One sequence of a tensor-core attention call, as its boundaries on the device give it.
#pragma once

#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {

struct Sequence {
  // It has no queries if `index` is past the batch, or if its boundaries are bad. There is no
  // branch before the loads, so those of several calls can be in flight together.
  __device__ static Sequence read(const AttentionProblem& p, int index, bool& is_bad) {
    const int64_t at = min(int64_t{index}, p.batch - 1);
    const int64_t first_query = p.query_bounds[at];
    const int64_t end_query = p.query_bounds[at + 1];
    const int64_t first_key = p.key_bounds[at];
    const int64_t end_key = p.key_bounds[at + 1];
    is_bad = first_query < 0 || end_query < first_query || p.query_count < end_query ||
             first_key < 0 || end_key < first_key || p.key_count < end_key;
    if (is_bad || index >= p.batch) return {};
    return {static_cast<int>(first_query), static_cast<int>(end_query - first_query),
            static_cast<int>(first_key), static_cast<int>(end_key - first_key)};
  }

  __device__ Sequence of_lane(int lane) const {
    const auto its = [&](int value) { return __shfl_sync(kAllLanes, value, lane); };
    return {its(first_query), its(queries), its(first_key), its(keys)};
  }

  // How many tiles there are for each set of heads.
  __device__ uint32_t runs(const Tiling& tiling) const {
    return queries == 0 ? 0 : tiling.tile_tokens.quotient_rounded_up(queries);
  }
  // Of its longest tile. A tile that sees no key takes one step all the same.
  __device__ int steps(const Tiling& tiling) const {
    return queries == 0 ? 0 : tiling.step_keys.quotient_rounded_up(max(keys, 1));
  }
  __device__ int rows(const Tiling& tiling) const {
    return queries * tiling.head_sets * tiling.tile_heads;
  }

  int first_query = 0;
  int queries = 0;
  int first_key = 0;
  int keys = 0;
};

}  // namespace kvassay
