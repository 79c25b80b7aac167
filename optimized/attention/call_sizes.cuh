// The sizes on which an attention call's workspace depends.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/arithmetic.h"
#include "optimized/attention/attention_problem.cuh"

namespace kvassay {

struct CallSizes {
  static CallSizes of(const AttentionProblem& p) {
    return {.batch = p.batch,
            .queries = p.query_count,
            .heads = p.kv_heads * p.group,
            .keys = p.key_count,
            .most_keys = p.most_keys,
            .kv_heads = p.kv_heads,
            .value_size = p.v.size};
  }

  int64_t rows() const { return queries * heads; }

  int64_t batch;
  int64_t queries;
  int64_t heads;
  int64_t keys;       // Of all sequences.
  int64_t most_keys;  // Of one.
  int64_t kv_heads;
  int64_t value_size;
};

inline constexpr int64_t kMostScratchBytes = 32 << 20;

// The workspace that each kind of kernel would like. Every size must be positive, all but `keys`
// must fit 31 bits, and so must the rows.
int64_t sharing_workspace_bytes(const CallSizes& sizes, std::string_view variant);
int64_t decode_workspace_bytes(const CallSizes& sizes);

// How often the decode kernel would read the average sequence's keys.
int64_t decode_tiles_a_kv_head(const CallSizes& sizes);

// The decode kernel reads a request's keys once for each of its tiles, but it starts sooner than
// the kernels with taller tiles do. It never gains by that with more tiles than this.
inline constexpr int64_t kMostDecodeTiles = 16;

// How many elements of values the decode kernel would read. Small heads count as heads of 64.
inline int64_t decode_elements(const CallSizes& sizes) {
  return saturating_multiply(sizes.keys, decode_tiles_a_kv_head(sizes) * sizes.kv_heads *
                                             std::max<int64_t>(sizes.value_size, 64));
}

// Whether a paged call is so small that the quicker start wins. The limits are from a sweep on an
// H100.
inline constexpr int64_t kSmallDecodeElements = 32 << 20;
inline bool is_small_enough_to_decode(const CallSizes& sizes) {
  constexpr int64_t kLeastSplitKeys = 1024;
  return decode_tiles_a_kv_head(sizes) <= kMostDecodeTiles &&
         decode_elements(sizes) <=
             kSmallDecodeElements / (sizes.most_keys >= kLeastSplitKeys ? 1 : 4);
}

}  // namespace kvassay
