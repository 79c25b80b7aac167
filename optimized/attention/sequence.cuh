// One sequence of a tensor-core attention call, as its boundaries on the device give it.
//
// Code with `kMayBePaged` set serves every call. Without it, it serves only packed calls, and needs
// fewer registers.
#pragma once

#include "optimized/attention/tile.cuh"

namespace kvassay {

struct Sequence {
  // It has no queries if `index` is past the batch, or if its boundaries are bad. There is no
  // branch before the loads, so those of several calls can be in flight together.
  template <bool kMayBePaged>
  __device__ static Sequence read(const AttentionProblem& p, int index, bool& is_bad) {
    const int64_t at = min(int64_t{index}, p.batch - 1);
    const SequenceBounds<int64_t> bounds = kMayBePaged ? p.bounds(at) : p.packed_bounds(at);
    is_bad = bounds.are_bad(p.query_count, p.most_keys);
    if (is_bad || index >= p.batch) return {};
    return of(bounds, static_cast<int>(kMayBePaged ? p.window_left : AttentionProblem::kNoWindow));
  }

  // The bounds must be good. It leaves out the keys that lie before every query's window.
  template <class Integer>
  __device__ static Sequence of(const SequenceBounds<Integer>& bounds, int window_left) {
    const auto queries = static_cast<int>(bounds.end_query - bounds.first_query);
    const auto keys = static_cast<int>(bounds.end_key - bounds.first_key);
    const int hidden = window_left < 0 ? 0 : max(keys - queries - window_left, 0);
    return {static_cast<int>(bounds.first_query), queries,
            static_cast<int>(bounds.first_key) + hidden, keys - hidden};
  }

  __device__ Sequence of_lane(int lane) const {
    const auto its = [&](int value) { return __shfl_sync(kAllLanes, value, lane); };
    return {its(first_query), its(queries), its(first_key), its(keys)};
  }

  // How many tiles there are for each set of heads.
  template <class Tiling>
  __device__ uint32_t runs(const Tiling& tiling) const {
    return queries == 0 ? 0 : tiling.tile_tokens.quotient_rounded_up(queries);
  }
  // Of its longest tile. A tile that sees no key takes one step all the same.
  template <class Tiling>
  __device__ int steps(const Tiling& tiling) const {
    const int tile_keys = min(keys, tiling.most_tile_keys);
    return queries == 0 ? 0 : tiling.step_keys.quotient_rounded_up(max(tile_keys, 1));
  }

  // The whole tile of up to `most_tokens` tokens, after which the sequence has `later_tokens` more.
  template <bool kMayBePaged>
  __device__ Tile tile(const AttentionProblem& p, int later_tokens, int most_tokens) const {
    const int tokens = min(queries - later_tokens, most_tokens);
    const int first_position = keys - later_tokens - tokens;
    const int ahead = kMayBePaged ? static_cast<int>(p.window_right) : 0;
    const int seen = p.causal ? keys - later_tokens + ahead : keys;
    Tile tile{.first_token = first_query + queries - later_tokens - tokens,
              .tokens = tokens,
              .first_key = first_key,
              .keys = max(kMayBePaged ? min(seen, keys) : seen, 0),
              .keys_of_first = p.causal ? seen - (tokens - 1) : seen,
              .pieces = 1};
    if (kMayBePaged && p.window_left != AttentionProblem::kNoWindow) {
      tile.hidden_from_first = first_position - static_cast<int>(p.window_left);
      tile.keep_keys(max(tile.hidden_from_first, 0), tile.keys);
    }
    return tile;
  }

  int first_query = 0;
  int queries = 0;
  int first_key = 0;
  int keys = 0;
};

// The most keys that a tile of this many tokens can see, which only a window limits.
inline int most_tile_keys(const AttentionProblem& p, int tokens) {
  const bool is_limited = p.causal && p.window_left != AttentionProblem::kNoWindow;
  return static_cast<int>(is_limited ? p.window_left + p.window_right + tokens : p.most_keys);
}

// If neighbouring K/V heads share lines of L2, two blocks need each of those lines. So neither may
// mark them to leave L2 first.
inline bool heads_have_own_lines(const AttentionProblem& p) {
  constexpr int64_t kLineBytes = 128;
  return p.kv_heads == 1 || p.v.size * element_bytes(p.v.dtype) % kLineBytes == 0;
}

// A count for each lane's sequence, with the sum of those for all earlier sequences.
struct RunningSum {
  __device__ uint32_t total() const { return __shfl_sync(kAllLanes, before + own, kWarpSize - 1); }
  __device__ void go_on(uint32_t count) {
    const uint32_t earlier = total();
    uint32_t sum = count;
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) {
      const uint32_t lower = __shfl_up_sync(kAllLanes, sum, step);
      if (lane_in_warp() >= step) sum += lower;
    }
    *this = {earlier + sum - count, count};
  }

  uint32_t before = 0;
  uint32_t own = 0;
};

}  // namespace kvassay
