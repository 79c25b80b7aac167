// What the ways of choosing a token's experts share. Where a warp routes one token, each group of
// experts has a run of lanes, and each lane a run of its group's experts, so lanes are in the order
// of ids. A team of lanes divides the experts into chunks: each group is a chunk if only some
// groups are kept, and otherwise each 32 experts are one.
#pragma once

#include <cmath>
#include <numbers>

#include "core/ops/moe_gate.h"
#include "optimized/device/block_sum.cuh"
#include "optimized/device/elements.cuh"
#include "optimized/device/thread.cuh"

namespace kvassay::gate {

inline constexpr float kKeyOfNan = -1e30F;
inline constexpr int kMostChunks = 8;
inline constexpr int kFewRouted = 8;
inline constexpr int kWarpSizeLog2 = 5;
inline constexpr int kUsualGroupLanesLog2 = 2;  // Of a router with five to eight groups.

// One row of the scores, or the bias.
struct Floats {
  __device__ float operator[](int column) const {
    return data != nullptr ? read_real(dtype, data + column * step) : 0;
  }

  char* data;  // Null reads as zeros.
  int64_t step;
  DType dtype;
};

struct Call {
  __device__ Floats scores_of(int64_t token) const {
    return {scores.at(token), scores.steps[1], scores_dtype};
  }

  Bytes<2> scores;
  Floats bias;
  Bytes<2> weights;
  Bytes<2> ids;
  char* live_tokens;          // One integer, or null if no row is padding.
  uint64_t live_tokens_sign;  // Its sign bit, if it has one.
  int64_t tokens;
  int live_tokens_bytes;
  int experts;
  int groups;
  int kept_groups;
  int group_size;
  int group_lanes_log2;
  int lane_experts;
  int chunks;
  int kept_chunks;
  int chunk_size;
  int routed;
  int topk;
  int scoring;  // A Scoring.
  float cap;
  float scale;
  float shared_weight;
  DType scores_dtype;
  bool renormalizes;
  // Each group has the usual lanes, some are dropped, and two experts of each kept one are enough.
  bool has_usual_groups;
};

// The kinds of router that have kernels of their own. The last two have float32 scores and bias,
// and choose at most kFewRouted experts. The last also has only one group.
enum class Router : uint8_t { kAny, kUsual, kUngrouped };

inline Router router_of(const Call& call) {
  if (call.scores_dtype != DType::kFloat32 || call.bias.dtype != DType::kFloat32 ||
      call.routed > kFewRouted)
    return Router::kAny;
  return call.groups == 1 ? Router::kUngrouped : Router::kUsual;
}

// The same call, in which the compiler can see what follows from its kind, and so leave out
// branches. The scores must be in aligned quads.
template <Router kRouter>
__device__ Call known_as(Call call) {
  if (kRouter == Router::kAny) return call;
  call.scores_dtype = call.bias.dtype = DType::kFloat32;
  call.scores.steps[1] = sizeof(float);
  call.routed = min(call.routed, kFewRouted);
  if (kRouter == Router::kUsual) return call;
  call.groups = call.kept_groups = 1;
  call.group_lanes_log2 = kWarpSizeLog2;
  call.has_usual_groups = false;
  return call;
}

// The number of rows that are not padding. Nothing waits for its load until it is asked.
class LiveTokens {
 public:
  __device__ explicit LiveTokens(const Call& call) : call_(call) {
    const int bytes = call.live_tokens_bytes;
    if (bytes >= 4) words_[0] = read_only<uint32_t>(call.live_tokens);
    if (bytes == 8) words_[1] = read_only<uint32_t>(call.live_tokens + sizeof(uint32_t));
    if (bytes == 2) words_[2] = read_only<uint16_t>(call.live_tokens);
    if (bytes == 1) words_[3] = read_only<uint8_t>(call.live_tokens);
  }

  __device__ bool lack(int64_t token) const {
    const uint64_t count = uint64_t{words_[1]} << 32 | (words_[0] | words_[2] | words_[3]);
    return (call_.live_tokens_bytes > 0) &
           (((count & call_.live_tokens_sign) != 0) | (static_cast<uint64_t>(token) >= count));
  }

 private:
  const Call& call_;
  uint32_t words_[4] = {};
};

// The experts of this lane.
struct Share {
  __device__ explicit Share(const Call& call) {
    const int group = lane_in_warp() >> call.group_lanes_log2;
    const int in_group = (lane_in_warp() - (group << call.group_lanes_log2)) * call.lane_experts;
    count = group < call.groups ? min(call.group_size - in_group, call.lane_experts) : 0;
    first = count > 0 ? group * call.group_size + in_group : 0;
  }

  int first;
  int count;  // It may be negative.
};

// A routed expert. A lane that has none has a rank past theirs, and a weight of zero.
struct Choice {
  int rank = 0;
  int expert = 0;
  float weight = 0;  // Not yet renormalized.
};

// What turns a token's logits into their softmax.
struct Softmax {
  __device__ float of(float logit) const { return __fdividef(__expf(logit - highest), sum); }

  float highest = 0;
  float sum = 1;
};

// 1 / (1 + e^exponent)
__device__ inline float falling_sigmoid(float exponent) {
#ifdef __CUDA_ARCH__
  float value = exponent * std::numbers::log2e_v<float>;
  asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 0f3F800000; rcp.approx.ftz.f32 %0, %0;"
      : "+f"(value));
  return value;
#else
  return 1 / (1 + expf(exponent));
#endif
}

__device__ inline float fast_root(float value) {
#ifdef __CUDA_ARCH__
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return sqrtf(value);
#endif
}

// For a softmax this is the logit without its bias. The last product is never fused with the sum
// that follows, so a score gives the same key wherever it is worked out.
__device__ inline float activate(Scoring scoring, float score, float cap) {
  if (scoring == Scoring::kSigmoid) return falling_sigmoid(-score);
  if (scoring == Scoring::kSqrtSoftplus)
    return fast_root(score > 20 ? score : log1pf(__expf(score)));
  return cap > 0 ? __fmul_rn(cap, 1 - 2 * falling_sigmoid(2 * __fdividef(score, cap))) : score;
}

// What an expert or a group is ranked by. Adding zero makes the two zeros one.
__device__ inline float key_of(float value) { return std::isnan(value) ? kKeyOfNan : value + 0.0F; }

// A key's bits, changed so that they compare as an unsigned integer. None gives 0.
__device__ inline uint32_t ordered(float key) {
  const uint32_t bits = __float_as_uint(key);
  return bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 0x80000000);
}

__device__ inline float key_from(uint32_t bits) {
  return __uint_as_float(bits >> 31 != 0 ? bits ^ 0x80000000 : ~bits);
}

__device__ inline uint32_t warp_max(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __reduce_max_sync(kAllLanes, bits);
#else
  for (int distance = 1; distance < kWarpSize; distance *= 2)
    bits = max(bits, __shfl_xor_sync(kAllLanes, bits, distance));
  return bits;
#endif
}

__device__ inline int warp_count(int count) {
#ifdef __CUDA_ARCH__
  return __reduce_add_sync(kAllLanes, count);
#else
  return warp_sum(count);
#endif
}

// A lane's best two keys. They start at minus infinity.
struct BestTwo {
  static __device__ BestTwo of(float one, float other) {
    return {fmaxf(one, other), fminf(one, other)};
  }
  __device__ BestTwo with(const BestTwo& other) const {
    return {fmaxf(best, other.best), fmaxf(fminf(best, other.best), fmaxf(second, other.second))};
  }
  __device__ void add(float key) {
    second = fmaxf(second, fminf(best, key));
    best = fmaxf(best, key);
  }

  float best = -INFINITY;
  float second = -INFINITY;
};

__device__ inline float group_score(const Call& call, const BestTwo& keys) {
  return key_of(keys.best + (call.group_size > 1 ? keys.second : 0));
}

// Of two groups with equal scores, the lower one ranks first.
__device__ inline bool ranks_before(float score, int group, float other_score, int other_group) {
  return (score > other_score) | ((score == other_score) & (group < other_group));
}

// An expert and its key as one number, which is larger if the expert ranks first. None is 0.
__device__ inline uint64_t entry_of(float key, int expert) {
  return uint64_t{ordered(key)} << 32 | ~static_cast<uint32_t>(expert);
}

// A multiprocessor adds floats faster than integers.
__device__ inline float count_above(float4 keys, float own) {
  return (static_cast<float>(keys.x > own) + static_cast<float>(keys.y > own)) +
         (static_cast<float>(keys.z > own) + static_cast<float>(keys.w > own));
}

// The largest of the lanes' entries. Of equal keys, the first lane's has the lowest expert.
__device__ inline uint64_t best_entry(uint64_t offer) {
  const auto bits = static_cast<uint32_t>(offer >> 32);
  const int winner = __ffs(static_cast<int>(__ballot_sync(kAllLanes, bits == warp_max(bits)))) - 1;
  return __shfl_sync(kAllLanes, offer, winner);
}

__device__ inline int expert_of(uint64_t entry) {
  return static_cast<int>(~static_cast<uint32_t>(entry));
}

// Whether this lane's group is kept. A group scores the sum of its best two keys, which take the
// place of the lane's own in `keys`. The loops unroll if `lanes_log2`, the call's, is a constant.
__device__ inline bool is_group_kept(const Call& call, int lanes_log2, BestTwo& keys) {
  for (int distance = 1; distance < 1 << lanes_log2; distance *= 2) {
    keys = keys.with({__shfl_xor_sync(kAllLanes, keys.best, distance),
                      __shfl_xor_sync(kAllLanes, keys.second, distance)});
  }
  const int own_group = lane_in_warp() >> lanes_log2;
  const float own = group_score(call, keys);
  // The lanes of a group share the comparisons with all groups, and count them by ballots.
  const int lanes = 1 << lanes_log2;
  const int first_lane = own_group << lanes_log2;
  const unsigned own_lanes = (kAllLanes >> (kWarpSize - lanes)) << first_lane;
  int better = 0;
  for (int first = 0; first < kWarpSize >> lanes_log2; first += lanes) {
    const int group = first + lane_in_warp() - first_lane;
    const float other = __shfl_sync(kAllLanes, own, group << lanes_log2 & (kWarpSize - 1));
    const bool is_better = ranks_before(other, group, own, own_group);
    better += __popc(__ballot_sync(kAllLanes, is_better & (group < call.groups)) & own_lanes);
  }
  return better < call.kept_groups;
}

// The same, but it leaves `keys` as they are if all groups are kept.
__device__ inline bool competes(const Call& call, BestTwo& keys) {
  return call.kept_groups == call.groups || is_group_kept(call, call.group_lanes_log2, keys);
}

}  // namespace kvassay::gate
