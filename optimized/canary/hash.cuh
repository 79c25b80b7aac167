// A hash is a serial chain, so what counts here is the latency of each instruction on it.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace kvassay {

// The compiler's own product waits longer for the high half.
__host__ __device__ constexpr uint64_t multiply(uint64_t value, uint64_t factor) {
#ifdef __CUDA_ARCH__
  if (!__builtin_is_constant_evaluated()) {
    asm("{ .reg .u32 low, high, cross;"
        "  mov.b64 {low, high}, %0;"
        "  mul.wide.u32 %0, low, %1;"
        "  mul.lo.u32 cross, low, %2;"
        "  mad.lo.u32 cross, high, %1, cross;"
        "  mov.b64 {low, high}, %0;"
        "  add.u32 high, high, cross;"
        "  mov.b64 %0, {low, high}; }"
        : "+l"(value)
        : "r"(static_cast<uint32_t>(factor)), "r"(static_cast<uint32_t>(factor >> 32)));
    return value;
  }
#endif
  return value * factor;
}

// splitmix without its first and its last xorshift.
__host__ __device__ constexpr uint64_t scramble(uint64_t bits) {
  bits = multiply(bits, 0xBF58476D1CE4E5B9);
  return multiply(bits ^ (bits >> 27), 0x94D049BB133111EB);
}

__host__ __device__ constexpr uint64_t splitmix(uint64_t bits) {
  bits = scramble(bits ^ (bits >> 30));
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

// next_chain_hash(), many times over. A xorshift is linear, so one mix's last and the next one's
// first are a single step, and other threads can work out a token's share of it.
class ChainHash {
 public:
  static __device__ ulonglong2 prepare(uint64_t token, uint64_t position) {
    return make_ulonglong2(token ^ (token >> 30), position ^ (position >> 30));
  }

  __device__ explicit ChainHash(uint64_t hash) : state_(hash ^ (hash >> 31) ^ (hash >> 62)) {}
  __device__ uint64_t value() const { return state_ ^ (state_ >> 31); }

  __device__ void advance(ulonglong2 prepared) {
    mix(0);
    mix(prepared.x);
    mix(prepared.y);
  }

 private:
  __device__ void mix(uint64_t prepared) {
    state_ = scramble(state_ ^ prepared ^ (state_ >> 31) ^ (state_ >> 30) ^ (state_ >> 61));
  }

  uint64_t state_;  // The hash before its last xorshift.
};

}  // namespace kvassay
