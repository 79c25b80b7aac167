// A warp chooses a token's experts, and each lane holds its keys in registers. Only
// the few experts that reach a threshold are listed, and each of those finds its rank by counting.
#pragma once

#include "optimized/device/block_sum.cuh"
#include "optimized/forward/gate_call.cuh"
#include "optimized/forward/gate_run.cuh"

namespace kvassay::gate {

// A warp's shared memory. The listed experts are in the order of their ids.
template <int kHeld>
struct Shortlist {
  __device__ float& key(int place) { return (&keys[0].x)[place]; }
  __device__ float weight_of(int expert) const { return (&weights[0].x)[expert]; }

  float4 keys[kWarpSize / 4];  // Minus infinity past the last.
  int experts[kWarpSize];
  float4 weights[kHeld * kWarpSize / 4];  // Of all experts. For a softmax these are the logits.
};

// A key that at least `routed` of the competing experts reach, and as a rule few more.
__device__ inline float threshold_for(const Call& call, float own_best, BestTwo group,
                                      bool is_kept) {
  if (call.kept_groups < call.groups && call.routed <= 2 * call.kept_groups)
    return key_from(~warp_max(is_kept ? ~ordered(group.second) : 0));
  uint32_t best = is_kept ? ordered(own_best) : 0;
  uint32_t least = warp_max(best);
#pragma unroll 1
  for (int rank = 1; rank < call.routed; ++rank) {
    if (best == least) best = 0;
    least = warp_max(best);
  }
  return least != 0 ? key_from(least) : -INFINITY;
}

// The sum over the lanes before this one, of counts that are at most kMost.
template <int kMost>
__device__ int count_before(int own) {
  int sum = 0;
#pragma unroll
  for (int bit = 1; bit <= kMost; bit *= 2)
    sum += bit * lanes_before(__ballot_sync(kAllLanes, (own & bit) != 0));
  return sum;
}

// Each lane ranks the listed expert whose place is the lane's number.
template <int kHeld>
__device__ Choice choose_from_list(Shortlist<kHeld>& list, int length) {
  const int lane = lane_in_warp();
  const float own = list.key(lane);
  float better = 0;
#pragma unroll 1
  for (int first = 0; 4 * first < length; first += 2) {
#pragma unroll
    for (int quad = 0; quad < 2; ++quad) better += count_above(list.keys[first + quad], own);
  }
  int rank = static_cast<int>(better);
  // The ranks add up to less if some keys are equal. The lowest id then comes first.
  if (warp_count(lane < length ? lane - rank : 0) != 0) {
#pragma unroll 4
    for (int place = 0; place < length; ++place)
      rank += list.key(place) == own && place < lane ? 1 : 0;
  }
  return lane < length ? Choice{rank, list.experts[lane]} : Choice{kWarpSize};
}

// For a list that would be too long, as many equal keys make it. It takes one expert in each round.
template <int kHeld>
__device__ Choice choose_from_registers(const float (&keys)[kHeld], Share share, int routed) {
  Choice choice{lane_in_warp()};
  uint64_t taken = ~uint64_t{0};
#pragma unroll 1
  for (int rank = 0; rank < routed; ++rank) {
    uint64_t offer = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const uint64_t entry = entry_of(key_of(keys[i]), share.first + i);
      if (i / 4 * 4 < share.count && entry < taken) offer = max(offer, entry);
    }
    taken = best_entry(offer);
    if (rank == choice.rank) choice.expert = expert_of(taken);
  }
  return choice;
}

// Chooses among the experts of `share`. The weight is left to the caller.
template <int kHeld>
__device__ Choice choose_best(const float (&keys)[kHeld], Share share, int routed, float threshold,
                              Shortlist<kHeld>& list) {
  const auto is_listed = [&](int i) { return (i / 4 * 4 < share.count) & (keys[i] >= threshold); };
  int listed = 0;
#pragma unroll
  for (int i = 0; i < kHeld; ++i) listed += is_listed(i) ? 1 : 0;
  const int length = warp_count(listed);
  if (length > kWarpSize) return choose_from_registers(keys, share, routed);

  int place = count_before<kHeld>(listed);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (!is_listed(i)) continue;
    list.key(place) = keys[i];
    list.experts[place++] = share.first + i;
  }
  if (lane_in_warp() >= length) list.key(lane_in_warp()) = -INFINITY;
  __syncwarp();
  return choose_from_list(list, length);
}

// For up to one routed expert a lane. `bias` is minus infinity past the lane's share.
template <Scoring kScoring, int kHeld>
__device__ Choice choose_by_shortlist(const Call& call, const Run<kHeld>& scores,
                                      const float (&bias)[kHeld], Share share,
                                      Shortlist<kHeld>& list) {
  float weights[kHeld];
  float keys[kHeld];
  float total = 0;
  scores.unpack(weights);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    weights[i] = activate(kScoring, weights[i], call.cap);
    keys[i] = weights[i] + bias[i];
    total += keys[i];
    if (kScoring == Scoring::kSoftmax) weights[i] = keys[i];
  }
#pragma unroll
  for (int i = 0; i < kHeld; i += 4) {
    const float4 quad{weights[i], weights[i + 1], weights[i + 2], weights[i + 3]};
    if (i < share.count) list.weights[(share.first + i) / 4] = quad;
  }
  __syncwarp();
  if (__any_sync(kAllLanes, std::isnan(total))) {
#pragma unroll
    for (float& key : keys) key = key_of(key);
  }
  BestTwo best;
#pragma unroll
  for (const float key : keys) best.add(key);
  const float own_best = best.best;
  Softmax softmax;
  if (kScoring == Scoring::kSoftmax) {
    softmax.highest = key_from(warp_max(ordered(own_best)));
    float sum = 0;
#pragma unroll
    for (const float key : keys) sum += __expf(key - softmax.highest);
    softmax.sum = warp_sum(sum);
  }
  const bool is_kept = competes(call, best);
  if (!is_kept) share.count = 0;
  Choice choice =
      choose_best(keys, share, call.routed, threshold_for(call, own_best, best, is_kept), list);
  if (choice.rank < call.routed) {
    const float weight = list.weight_of(choice.expert);
    choice.weight = kScoring == Scoring::kSoftmax ? softmax.of(weight) : weight;
  }
  return choice;
}

}  // namespace kvassay::gate
