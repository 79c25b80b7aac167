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
  float4 routed_weights[kWarpSize / 4];   // By rank, and then zeros.
  float4 weights[kHeld * kWarpSize / 4];  // Of all experts. For a softmax these are the logits.
};

// Two experts of each kept group reach this key.
__device__ inline float least_second_key(BestTwo group, bool is_kept) {
  return key_from(~warp_max(is_kept ? ~ordered(group.second) : 0));
}

// A key that at least `routed` of the competing experts reach, and as a rule few more.
__device__ inline float threshold_for(const Call& call, float own_best, BestTwo group,
                                      bool is_kept) {
  if (call.kept_groups < call.groups && call.routed <= 2 * call.kept_groups)
    return least_second_key(group, is_kept);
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

// Adding this to a small whole number puts that into the float's low bits, sooner than a
// conversion.
__device__ inline int small_integer(float count) {
  return static_cast<int>(__float_as_uint(count + 0x1p23F) & 0xff);
}

// How many keys of the list's quads from kFirst to kEnd are above this one.
template <int kFirst, int kEnd>
__device__ float count_above(const float4* keys, float own) {
  if constexpr (kEnd - kFirst == 1) {
    return count_above(keys[kFirst], own);
  } else {
    constexpr int kMiddle = (kFirst + kEnd) / 2;
    return count_above<kFirst, kMiddle>(keys, own) + count_above<kMiddle, kEnd>(keys, own);
  }
}

// A lane's rank among the whole list, given that among the list's first kQuads. The whole warp
// calls this.
template <int kQuads, int kHeld>
__device__ int complete_rank(Shortlist<kHeld>& list, int length, int rank) {
  const int lane = lane_in_warp();
  const float own = list.key(lane);
  if (lane < length) rank += small_integer(count_above<kQuads, kWarpSize / 4>(list.keys, own));
  if (warp_count(lane - rank) == 0) return rank;
  // Of equal keys, the lowest id comes first.
#pragma unroll 4
  for (int place = 0; place < length; ++place)
    rank += list.key(place) == own && place < lane && lane < length ? 1 : 0;
  return rank;
}

// For a list that would be too long, as many equal keys make it. It takes one expert in each round.
template <int kHeld>
__device__ Choice choose_from_registers(const float (&keys)[kHeld], Share share, int routed,
                                        const Shortlist<kHeld>& list) {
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
  __syncwarp();
  choice.weight = list.weight_of(choice.expert);
  return choice;
}

// Chooses among the experts of `share`. Each lane calls `use` with a rank of its own. Few lists
// are longer than kUsualQuads.
template <int kUsualQuads, int kHeld, class Use>
__device__ void choose_best(const float (&keys)[kHeld], Share share, int routed, float threshold,
                            Shortlist<kHeld>& list, const Use& use) {
  // No key reaches NaN.
  const auto is_listed = [&](int i) {
    return keys[i] >= (i / 4 * 4 < share.count ? threshold : NAN);
  };
  const auto count_of = [&](int i) { return is_listed(i) ? 1.0F : 0.0F; };
  float count = 0;
#pragma unroll
  for (int i = 0; i < kHeld; i += 4) {
    const float in_quad = (count_of(i) + count_of(i + 1)) + (count_of(i + 2) + count_of(i + 3));
    count = i == 0 ? in_quad : count + in_quad;
  }
  const int listed = small_integer(count);
  const int length = warp_count(listed);
  int place = count_before<kHeld>(listed);
  if (length > kWarpSize) return use(choose_from_registers(keys, share, routed, list));

#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (!is_listed(i)) continue;
    list.key(place) = keys[i];
    list.experts[place++] = share.first + i;
  }
  const int lane = lane_in_warp();
  if (lane >= length) list.key(lane) = -INFINITY;
  __syncwarp();
  const int expert = lane < length ? list.experts[lane] : 0;
  const float weight = list.weight_of(expert);
  // Each lane ranks the listed expert whose place is the lane's number, if there is one.
  const int above = small_integer(count_above<0, kUsualQuads>(list.keys, list.key(lane)));
  const int rank = lane < length ? above : lane;
  // The ranks add up to less than the places if any is too low.
  if (warp_count(lane - rank) > 0)
    return use(Choice{complete_rank<kUsualQuads>(list, length, rank), expert, weight});
  use(Choice{rank, expert, weight});
}

template <int kCount>
__device__ BestTwo best_two_of(const float* keys) {
  if constexpr (kCount == 2) {
    return BestTwo::of(keys[0], keys[1]);
  } else {
    return best_two_of<kCount / 2>(keys).with(best_two_of<kCount / 2>(keys + kCount / 2));
  }
}

// For up to one routed expert a lane. The lane's choice goes to `use`, so that the code of the rare
// ways need not lie in that of the usual one.
template <Scoring kScoring, Router kRouter, int kHeld, class Use>
__device__ void choose_by_shortlist(const Call& call, const Run<kHeld>& scores,
                                    const Run<kHeld>& bias, Share share, Shortlist<kHeld>& list,
                                    const Use& use) {
  float weights[kHeld];
  float keys[kHeld];
  scores.unpack(weights);
  bias.unpack(keys);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    weights[i] = activate(kScoring, weights[i], call.cap);
    const float key = weights[i] + (i / 4 * 4 < share.count ? keys[i] : -INFINITY);
    keys[i] = std::isnan(key) ? kKeyOfNan : key;
    if (kScoring == Scoring::kSoftmax) weights[i] = key;
  }
#pragma unroll
  for (int i = 0; i < kHeld; i += 4) {
    const float4 quad{weights[i], weights[i + 1], weights[i + 2], weights[i + 3]};
    if (i < share.count) list.weights[static_cast<unsigned>(share.first) / 4 + i / 4] = quad;
  }
  BestTwo best = best_two_of<kHeld>(keys);
  const float own_best = best.best;
  Softmax softmax;
  if (kScoring == Scoring::kSoftmax) {
    softmax.highest = key_from(warp_max(ordered(own_best)));
    float sum = 0;
#pragma unroll
    for (const float key : keys) sum += __expf(key - softmax.highest);
    softmax.sum = warp_sum(sum);
  }
  bool is_kept = true;
  float threshold = 0;
  if (call.has_usual_groups) {
    is_kept = is_group_kept(call, kUsualGroupLanesLog2, best);
    threshold = least_second_key(best, is_kept);
  } else {
    is_kept = competes(call, best);
    threshold = threshold_for(call, own_best, best, is_kept);
  }
  if (!is_kept) share.count = 0;
  constexpr int kUsualQuads = kRouter == Router::kUngrouped ? 3 : 4;
  choose_best<kUsualQuads>(keys, share, call.routed, threshold, list, [&](Choice choice) {
    if (kScoring == Scoring::kSoftmax) choice.weight = softmax.of(choice.weight);
    if (choice.rank >= call.routed) choice.weight = 0;
    use(choice);
  });
}

// The sum of the warp's weights. For a few, shared memory is quicker than five shuffles.
template <int kHeld>
__device__ float sum_of_routed(const Call& call, const Choice& choice, Shortlist<kHeld>& list) {
  (&list.routed_weights[0].x)[choice.rank] = choice.weight;
  __syncwarp();
  const auto sum_of = [](float4 quad) { return (quad.x + quad.y) + (quad.z + quad.w); };
  const float sum = sum_of(list.routed_weights[0]) + sum_of(list.routed_weights[1]);
  return call.routed > kFewRouted ? warp_sum(choice.weight) : sum;
}

}  // namespace kvassay::gate
