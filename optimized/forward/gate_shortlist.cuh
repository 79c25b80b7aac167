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

// Each lane ranks the listed expert whose place is the lane's number. If there is none, the lane's
// number is its rank.
template <int kHeld>
__device__ int rank_in_list(Shortlist<kHeld>& list, int length) {
  const int lane = lane_in_warp();
  const float own = list.key(lane);
  const auto above_in_half = [&](const float4* quads) {
    return (count_above(quads[0], own) + count_above(quads[1], own)) +
           (count_above(quads[2], own) + count_above(quads[3], own));
  };
  float better = above_in_half(list.keys);
  if (length > kWarpSize / 2) better += above_in_half(list.keys + 4);
  int rank = lane < length ? small_integer(better) : lane;
  // The ranks add up to less if some keys are equal. The lowest id then comes first.
  if (warp_count(lane - rank) != 0) {
#pragma unroll 4
    for (int place = 0; place < length; ++place)
      rank += list.key(place) == own && place < lane && lane < length ? 1 : 0;
  }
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

// Chooses among the experts of `share`. Each lane calls `use` with a rank of its own.
template <int kHeld, class Use>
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
  if (lane_in_warp() >= length) list.key(lane_in_warp()) = -INFINITY;
  __syncwarp();
  const int expert = lane_in_warp() < length ? list.experts[lane_in_warp()] : 0;
  const float weight = list.weight_of(expert);
  use(Choice{rank_in_list(list, length), expert, weight});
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
template <Scoring kScoring, int kHeld, class Use>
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
  choose_best(keys, share, call.routed, threshold, list, [&](Choice choice) {
    if (kScoring == Scoring::kSoftmax) choice.weight = softmax.of(choice.weight);
    if (choice.rank >= call.routed) choice.weight = 0;
    use(choice);
  });
}

// The sum of the warp's weights. For up to eight, shared memory is quicker than five shuffles.
template <int kHeld>
__device__ float sum_of_routed(const Call& call, const Choice& choice, Shortlist<kHeld>& list) {
  (&list.routed_weights[0].x)[choice.rank] = choice.weight;
  __syncwarp();
  const auto sum_of = [](float4 quad) { return (quad.x + quad.y) + (quad.z + quad.w); };
  const float sum = sum_of(list.routed_weights[0]) + sum_of(list.routed_weights[1]);
  return call.routed > 8 ? warp_sum(choice.weight) : sum;
}

}  // namespace kvassay::gate
