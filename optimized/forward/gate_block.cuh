// The quickest way of routing a few tokens. A block takes one token, a warp one chunk of its
// experts and a thread one expert, so that few instructions lie between the loads and the stores.
#pragma once

#include "optimized/forward/gate_call.cuh"

namespace kvassay::gate {

struct BlockMemory {
  // It touches no global memory, so it may come before the wait. A barrier must follow it.
  __device__ void clear(const Call& call) {
    const int thread = thread_in_block();
    entries[thread] = 0;
    if (thread >= kWarpSize) return;
    if (thread >= call.chunks && thread < kMostChunks) groups[thread] = 0;
#pragma unroll
    for (int first = 0; first < kMostChosenExperts; first += kWarpSize) weights[first + thread] = 0;
    if (thread == 0) length = 0;
  }

  // These four are by chunk. The sums are for a softmax, each under its own chunk's best key.
  alignas(16) uint64_t groups[kMostChunks];  // The entry of a group's score.
  uint32_t bests[kMostChunks];
  uint32_t seconds[kMostChunks];
  float sums[kMostChunks];

  // The experts that reach the threshold, in any order, and then zeros.
  alignas(16) uint64_t entries[kMostChunks * kWarpSize];
  alignas(16) float weights[kMostChosenExperts];  // Of the routed experts by rank, and then zeros.
  int length;
};

// The sum of `term` over the indices under `count`, and up to seven more. Whole rounds of eight let
// the loads from shared memory go out together, and their sum takes only three steps.
template <class Term>
__device__ float sum_in_eights(int count, const Term& term) {
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < count; i += 8) {
    sum += ((term(i) + term(i + 1)) + (term(i + 2) + term(i + 3))) +
           ((term(i + 4) + term(i + 5)) + (term(i + 6) + term(i + 7)));
  }
  return sum;
}

// The compiler would add integers one after another, so this counts in floats.
__device__ inline int count_above(const uint64_t* entries, int count, uint64_t own) {
  return static_cast<int>(
      sum_in_eights(count, [&](int i) { return entries[i] > own ? 1.0F : 0.0F; }));
}

// A thread that has no expert gives minus infinity.
template <Scoring kScoring>
__device__ void describe_chunk(const Call& call, float key, BlockMemory& memory) {
  const uint32_t bits = ordered(key);
  const uint32_t best = warp_max(bits);
  const uint32_t below_best = warp_max(bits == best ? ordered(-INFINITY) : bits);
  const uint32_t second = __popc(__ballot_sync(kAllLanes, bits == best)) > 1 ? best : below_best;
  float sum = 0;
  if (kScoring == Scoring::kSoftmax)
    sum = warp_sum(bits == best ? 1 : __expf(key - key_from(best)));
  if (lane_in_warp() != 0) return;
  const int chunk = warp_in_block();
  memory.groups[chunk] = entry_of(group_score(call, {key_from(best), key_from(second)}), chunk);
  memory.seconds[chunk] = second;
  if (kScoring != Scoring::kSoftmax) return;
  memory.bests[chunk] = best;
  memory.sums[chunk] = sum;
}

__device__ inline Softmax softmax_of_chunks(const Call& call, const BlockMemory& memory) {
  const bool has_chunk = lane_in_warp() < call.chunks;
  const uint32_t best = has_chunk ? memory.bests[lane_in_warp()] : 0;
  const float highest = key_from(warp_max(best));
  return {highest,
          warp_sum(has_chunk ? memory.sums[lane_in_warp()] * __expf(key_from(best) - highest) : 0)};
}

// Whether the thread's expert competes, and is good enough that it may be chosen. Each lane works
// out whether one chunk is kept.
__device__ inline bool is_listed(const Call& call, float key, const BlockMemory& memory) {
  const int chunk = lane_in_warp() % kMostChunks;
  const uint32_t second = chunk < call.chunks ? memory.seconds[chunk] : 0;
  const int better = count_above(memory.groups, kMostChunks, memory.groups[chunk]);
  const bool is_kept = chunk < call.chunks && better < call.kept_chunks;
  const unsigned kept = __ballot_sync(kAllLanes, is_kept);
  // Two experts of each kept chunk reach the least of those chunks' second keys.
  const uint32_t threshold = ~warp_max(is_kept ? ~second : 0);
  return (kept >> warp_in_block() & 1) != 0 &&
         (ordered(key) >= threshold || call.routed > 2 * call.kept_chunks);
}

// The whole block calls this. A thread whose expert is not routed gets a rank past theirs.
template <Scoring kScoring>
__device__ Choice choose_in_block(const Call& call, int expert, bool has_expert, float score,
                                  float bias, BlockMemory& memory) {
  const float activation = activate(kScoring, score, call.cap);
  const float key = has_expert ? key_of(activation + bias) : -INFINITY;
  describe_chunk<kScoring>(call, key, memory);
  __syncthreads();

  const uint64_t entry = entry_of(key, expert);
  const bool competes = is_listed(call, key, memory) && has_expert;
  if (competes) memory.entries[atomicAdd(&memory.length, 1)] = entry;
  Choice choice{call.routed, expert, activation};
  if (kScoring == Scoring::kSoftmax)
    choice.weight = softmax_of_chunks(call, memory).of(activation + bias);
  __syncthreads();

  const int rank = count_above(memory.entries, memory.length, entry);
  if (competes) choice.rank = rank;
  return choice;
}

// The whole block calls this.
__device__ inline float sum_of_routed(const Call& call, const Choice& choice, BlockMemory& memory) {
  if (choice.rank < call.routed) memory.weights[choice.rank] = choice.weight;
  __syncthreads();
  return sum_in_eights(call.routed, [&](int rank) { return memory.weights[rank]; });
}

}  // namespace kvassay::gate
