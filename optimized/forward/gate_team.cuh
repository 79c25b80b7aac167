// The cheapest way of routing many tokens. A team of eight lanes takes one token, so each shuffle
// serves four tokens. A lane holds four neighbouring experts of each of up to eight chunks.
#pragma once

#include "optimized/forward/gate_call.cuh"
#include "optimized/forward/gate_run.cuh"

namespace kvassay::gate {

inline constexpr int kTeamLanes = kMostChunks;
inline constexpr int kTeamHeld = 4 * kMostChunks;
inline constexpr int kMostTeamListed = 64;
inline constexpr int kMostTeamRouted = 2 * kMostChunks;

__device__ inline int lane_in_team() { return thread_in_block() & (kTeamLanes - 1); }

// A team's shared memory.
struct TeamMemory {
  float4 keys[kMostChunks][kTeamLanes];
  // The experts that reach the threshold. Minus infinity follows their keys, in spare places that
  // also put the lists of a warp's teams into different banks.
  alignas(16) float listed_keys[kMostTeamListed + 4];
  int listed[kMostTeamListed];
  uint8_t ranks[kMostTeamListed];
  int routed[kMostTeamRouted];  // By rank.
};

// Combines the values of a team's lanes, and gives all of them the result.
template <class T, class Combine>
__device__ T across_team(T value, const Combine& combine) {
#pragma unroll
  for (int distance = 1; distance < kTeamLanes; distance *= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

__device__ inline float team_sum(float value) {
  return across_team(value, [](float one, float other) { return one + other; });
}

__device__ inline float team_max(float value) {
  return across_team(value, [](float one, float other) { return fmaxf(one, other); });
}

// Gives each lane the best two keys of the chunk of its own number. In each round, a lane hands
// half of its chunks to a partner and takes the partner's part of the other half.
__device__ inline BestTwo best_of_own_chunk(const float (&keys)[kTeamHeld]) {
  BestTwo parts[kMostChunks];
#pragma unroll
  for (int chunk = 0; chunk < kMostChunks; ++chunk) {
    const float* quad = keys + 4 * chunk;
    parts[chunk] = BestTwo::of(quad[0], quad[1]).with(BestTwo::of(quad[2], quad[3]));
  }
#pragma unroll
  for (int half = kMostChunks / 2; half > 0; half /= 2) {
    const bool keeps_upper = (lane_in_team() & half) != 0;
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const BestTwo lower = parts[i];
      const BestTwo upper = parts[half + i];
      const BestTwo kept{keeps_upper ? upper.best : lower.best,
                         keeps_upper ? upper.second : lower.second};
      parts[i] =
          kept.with({__shfl_xor_sync(kAllLanes, keeps_upper ? lower.best : upper.best, half),
                     __shfl_xor_sync(kAllLanes, keeps_upper ? lower.second : upper.second, half)});
    }
  }
  return parts[0];
}

__device__ inline bool is_own_chunk_kept(const Call& call, const BestTwo& own) {
  const int chunk = lane_in_team();
  if (call.kept_chunks == call.chunks) return chunk < call.chunks;
  const float score = chunk < call.chunks ? group_score(call, own) : -INFINITY;
  // Of two chunks with equal scores the lower ranks first, so it has to beat a bar that is one
  // less.
  const uint32_t own_bits = ordered(score);
  int better = 0;
#pragma unroll
  for (int distance = 1; distance < kTeamLanes; ++distance) {
    const uint32_t bar = own_bits - ((chunk ^ distance) < chunk ? 1 : 0);
    better += __shfl_xor_sync(kAllLanes, own_bits, distance) > bar ? 1 : 0;
  }
  return better < call.kept_chunks;
}

// The highest key that `routed` of the kept chunks' best two keys reach.
__device__ inline float team_threshold(const Call& call, BestTwo own, bool is_kept) {
  if (call.routed == 2 * call.kept_chunks) return -team_max(is_kept ? -own.second : -INFINITY);
  if (!is_kept) own = {};
  int reach_best = 0;
  int reach_second = 0;
#pragma unroll
  for (int distance = 0; distance < kTeamLanes; ++distance) {
#pragma unroll
    for (const float key : {own.best, own.second}) {
      const float other = distance == 0 ? key : __shfl_xor_sync(kAllLanes, key, distance);
      reach_best += other >= own.best ? 1 : 0;
      reach_second += other >= own.second ? 1 : 0;
    }
  }
  return team_max(reach_best >= call.routed     ? own.best
                  : reach_second >= call.routed ? own.second
                                                : -INFINITY);
}

// Gives how many experts the team lists. It lists none if that is more than the list has room for.
// `listed` has a bit for each key of the lane.
__device__ inline int fill_list(const Call& call, unsigned listed, TeamMemory& memory) {
  const int lane = lane_in_team();
  int end = __popc(listed);
#pragma unroll
  for (int distance = 1; distance < kTeamLanes; distance *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, end, distance);
    if (lane >= distance) end += earlier;
  }
  const int length = __shfl_sync(kAllLanes, end, lane_in_warp() | (kTeamLanes - 1));
  if (length > kMostTeamListed) return length;
  if (lane < 4) memory.listed_keys[length + lane] = -INFINITY;
#pragma unroll 1
  for (; listed != 0; listed &= listed - 1) {
    const int held = __ffs(static_cast<int>(listed)) - 1;
    memory.listed_keys[--end] = (&memory.keys[held / 4][lane].x)[held % 4];
    memory.listed[end] = held / 4 * call.chunk_size + 4 * lane + held % 4;
  }
  return length;
}

// Gives each listed expert the number of keys above its own. A lane counts for two experts at a
// time. It returns how far its experts' counts fall short of their places.
__device__ inline int count_higher_keys(int length, TeamMemory& memory) {
  int shortfall = 0;
#pragma unroll 1
  for (int place = 2 * lane_in_team(); place < length; place += 2 * kTeamLanes) {
    const float own[] = {memory.listed_keys[place], memory.listed_keys[place + 1]};
    float counts[2] = {};
#pragma unroll 1
    for (int first = 0; first < length; first += 4) {
      const float4 others = *reinterpret_cast<const float4*>(memory.listed_keys + first);
#pragma unroll
      for (int i = 0; i < 2; ++i) counts[i] += count_above(others, own[i]);
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      memory.ranks[place + i] = static_cast<uint8_t>(counts[i]);
      shortfall += place + i < length ? place + i - static_cast<int>(counts[i]) : 0;
    }
  }
  return shortfall;
}

// The whole warp calls this.
__device__ inline void rank_list(const Call& call, int length, TeamMemory& memory) {
  // The counts add up to less than the places do if some keys are equal. The lowest id then wins.
  const bool has_ties = warp_count(count_higher_keys(length, memory)) != 0;
  __syncwarp();
#pragma unroll 1
  for (int place = lane_in_team(); place < length; place += kTeamLanes) {
    const int expert = memory.listed[place];
    int rank = memory.ranks[place];
#pragma unroll 1
    for (int other = 0; has_ties && other < length; ++other)
      rank +=
          memory.listed_keys[other] == memory.listed_keys[place] && memory.listed[other] < expert
              ? 1
              : 0;
    if (rank < call.routed) memory.routed[rank] = expert;
  }
}

// A block's copy of the bias, in the order of the lanes' keys. It is minus infinity where a lane
// has no expert.
struct TeamBias {
  // The whole block calls this.
  __device__ void fill(const Call& call) {
#pragma unroll 1
    for (int quad = thread_in_block(); quad < kMostChunks * kTeamLanes;
         quad += static_cast<int>(blockDim.x)) {
      const int in_chunk = quad % kTeamLanes * 4;
      const int first = quad / kTeamLanes * call.chunk_size + in_chunk;
      const bool has_experts = in_chunk < call.chunk_size && first < call.experts;
      const bool has_bias = has_experts && call.bias.data != nullptr;
      float values[4];
      Run<4>(call.bias.data + (has_bias ? first * call.bias.step : 0), call.bias.dtype,
             has_bias ? 4 : 0)
          .unpack(values);
      const float absent = has_experts ? 0 : -INFINITY;
      quads[quad] = {values[0] + absent, values[1] + absent, values[2] + absent,
                     values[3] + absent};
    }
    __syncthreads();
  }

  float4 quads[kMostChunks * kTeamLanes];
};

// Leaves the routed experts in `memory`. The lane has `held` experts. It gives false, in the whole
// warp, if a key may be NaN, or if so many keys are equal that some team's list would be too long.
template <Scoring kScoring>
__device__ bool choose_in_team(const Call& call, const Run<kTeamHeld>& scores, const TeamBias& bias,
                               int held, TeamMemory& memory, Softmax& softmax) {
  float keys[kTeamHeld];
  scores.unpack(keys);
  float total = 0;
#pragma unroll
  for (int i = 0; i < kTeamHeld; i += 4) {
    const float4 quad = bias.quads[i / 4 * kTeamLanes + lane_in_team()];
    keys[i] = activate(kScoring, keys[i], call.cap) + quad.x;
    keys[i + 1] = activate(kScoring, keys[i + 1], call.cap) + quad.y;
    keys[i + 2] = activate(kScoring, keys[i + 2], call.cap) + quad.z;
    keys[i + 3] = activate(kScoring, keys[i + 3], call.cap) + quad.w;
    total += (keys[i] + keys[i + 1]) + (keys[i + 2] + keys[i + 3]);
  }
  if (__any_sync(kAllLanes, std::isnan(total))) return false;
#pragma unroll
  for (int i = 0; i < kTeamHeld; i += 4)
    memory.keys[i / 4][lane_in_team()] = {keys[i], keys[i + 1], keys[i + 2], keys[i + 3]};

  const BestTwo own = best_of_own_chunk(keys);
  if (kScoring == Scoring::kSoftmax) {
    softmax.highest = team_max(own.best);
    float sum = 0;
#pragma unroll
    for (const float key : keys) sum += __expf(key - softmax.highest);
    softmax.sum = team_sum(sum);
  }
  const bool is_kept = is_own_chunk_kept(call, own);
  const float threshold = team_threshold(call, own, is_kept);
  // Each half of the bits is added up in a float, which takes two instructions a key.
  float halves[2] = {};
#pragma unroll
  for (int i = 0; i < kTeamHeld; ++i)
    halves[i / 16] =
        fmaf(keys[i] >= threshold ? 1.0F : 0.0F, static_cast<float>(1 << i % 16), halves[i / 16]);
  unsigned listed = static_cast<unsigned>(halves[0]) | static_cast<unsigned>(halves[1]) << 16;
  listed &= across_team(is_kept ? 0xFU << 4 * lane_in_team() : 0,
                        [](unsigned one, unsigned other) { return one | other; });
  listed &= held < kTeamHeld ? (1U << held) - 1 : ~0U;

  const int length = fill_list(call, listed, memory);
  if (__any_sync(kAllLanes, length > kMostTeamListed)) return false;
  __syncwarp();
  rank_list(call, length, memory);
  __syncwarp();
  return true;
}

}  // namespace kvassay::gate
