// The way of choosing a token's experts that takes any call.
#pragma once

#include "optimized/device/block_sum.cuh"
#include "optimized/forward/gate_call.cuh"

namespace kvassay::gate {

inline constexpr int kChoicesALane = kMostChosenExperts / kWarpSize;

// The weight of a routed expert, before it is renormalized.
__device__ inline float weight_of(const Call& call, Scoring scoring, const Floats& scores,
                                  int expert, const Softmax& softmax) {
  const float activation = activate(scoring, scores[expert], call.cap);
  return scoring == Scoring::kSoftmax ? softmax.of(activation + call.bias[expert]) : activation;
}

// Takes one expert in each round, and scores a lane's experts again whenever it needs them. So it
// takes any number of them, and any strides.
__device__ inline void choose_by_rounds(const Call& call, const Floats& scores, Share share,
                                        Choice (&choices)[kChoicesALane]) {
  const auto scoring = static_cast<Scoring>(call.scoring);
  const auto activation = [&](int expert) { return activate(scoring, scores[expert], call.cap); };
  const auto key_at = [&](int place) {
    return key_of(activation(share.first + place) + call.bias[share.first + place]);
  };
  Softmax softmax;
  BestTwo keys;
#pragma unroll 1
  for (int i = 0; i < share.count; ++i) keys.add(key_at(i));
  if (scoring == Scoring::kSoftmax) {
    softmax.highest = key_from(warp_max(ordered(keys.best)));
    float sum = 0;
#pragma unroll 1
    for (int i = 0; i < share.count; ++i) sum += __expf(key_at(i) - softmax.highest);
    softmax.sum = warp_sum(sum);
  }
  if (!competes(call, keys)) share.count = 0;

  // A lane offers its best expert that comes after the last one taken from it.
  uint64_t offer = ~uint64_t{0};
  bool was_taken = true;
#pragma unroll 1
  for (int rank = 0; rank < call.routed; ++rank) {
    const uint64_t taken = offer;
    if (was_taken) offer = 0;
#pragma unroll 1
    for (int i = 0; was_taken && i < share.count; ++i) {
      const uint64_t entry = entry_of(key_at(i), share.first + i);
      if (entry < taken) offer = max(offer, entry);
    }
    const uint64_t best = best_entry(offer);
    was_taken = offer == best;
#pragma unroll
    for (int part = 0; part < kChoicesALane; ++part) {
      if (rank == part * kWarpSize + lane_in_warp()) choices[part].expert = expert_of(best);
    }
  }
#pragma unroll
  for (int part = 0; part < kChoicesALane; ++part) {
    Choice& choice = choices[part];
    choice.rank = part * kWarpSize + lane_in_warp();
    if (choice.rank < call.routed)
      choice.weight = weight_of(call, scoring, scores, choice.expert, softmax);
  }
}

}  // namespace kvassay::gate
