#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace kvassay {

__host__ __device__ constexpr uint64_t splitmix(uint64_t bits) {
  bits ^= bits >> 30;
  bits *= 0xBF58476D1CE4E5B9;
  bits ^= bits >> 27;
  bits *= 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

inline constexpr uint64_t kHeadHash = splitmix(0xC0FFEE1234567890);

__device__ inline uint64_t next_chain_hash(uint64_t hash, int64_t token, int64_t position) {
  hash = splitmix(hash) ^ static_cast<uint64_t>(token);
  hash = splitmix(hash) ^ static_cast<uint64_t>(position);
  return splitmix(hash);
}

__device__ inline uint64_t absorb(uint64_t hash, ulonglong2 words) {
  return splitmix(splitmix(hash ^ words.x) ^ words.y);
}

}  // namespace kvassay
