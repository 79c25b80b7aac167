// CUDA's built-in variables and device functions. They are inline, so that the sanitizers see the
// memory that they touch.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "emulator_hooks.h"

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
inline constexpr int warpSize = 32;

#define KVASSAY_EMULATOR_SITE kvassay::emulator::Site site = kvassay::emulator::Site()

inline void __syncthreads(KVASSAY_EMULATOR_SITE) { kvassay::emulator::sync_block(false, site); }
inline int __syncthreads_count(int predicate, KVASSAY_EMULATOR_SITE) {
  return kvassay::emulator::sync_block(predicate != 0, site);
}
inline int __syncthreads_or(int predicate, KVASSAY_EMULATOR_SITE) {
  return kvassay::emulator::sync_block(predicate != 0, site) != 0 ? 1 : 0;
}
inline int __syncthreads_and(int predicate, KVASSAY_EMULATOR_SITE) {
  return kvassay::emulator::sync_block(predicate == 0, site) == 0 ? 1 : 0;
}
inline void __syncwarp(unsigned mask = 0xffffffff, KVASSAY_EMULATOR_SITE) {
  kvassay::emulator::sync_warp(mask, site);
}
inline void __threadfence() {}
inline void __threadfence_block() {}

inline unsigned __ballot_sync(unsigned mask, int predicate, KVASSAY_EMULATOR_SITE) {
  return kvassay::emulator::ballot(mask, predicate != 0, site);
}
inline int __any_sync(unsigned mask, int predicate, KVASSAY_EMULATOR_SITE) {
  return kvassay::emulator::ballot(mask, predicate != 0, site) != 0 ? 1 : 0;
}
inline int __all_sync(unsigned mask, int predicate, KVASSAY_EMULATOR_SITE) {
  return kvassay::emulator::ballot(mask, predicate == 0, site) == 0 ? 1 : 0;
}

#define KVASSAY_EMULATOR_SHUFFLE(name, kind)                                                  \
  template <class T>                                                                          \
  T name(unsigned mask, T value, int argument, int width = warpSize, KVASSAY_EMULATOR_SITE) { \
    static_assert(sizeof(T) <= sizeof(uint64_t));                                             \
    uint64_t bits = 0;                                                                        \
    std::memcpy(&bits, &value, sizeof(T));                                                    \
    bits = kvassay::emulator::shuffle(mask, bits, kvassay::emulator::Shuffle::kind, argument, \
                                      width, site);                                           \
    std::memcpy(&value, &bits, sizeof(T));                                                    \
    return value;                                                                             \
  }
KVASSAY_EMULATOR_SHUFFLE(__shfl_sync, kIndex)
KVASSAY_EMULATOR_SHUFFLE(__shfl_up_sync, kUp)
KVASSAY_EMULATOR_SHUFFLE(__shfl_down_sync, kDown)
KVASSAY_EMULATOR_SHUFFLE(__shfl_xor_sync, kXor)
#undef KVASSAY_EMULATOR_SHUFFLE
#undef KVASSAY_EMULATOR_SITE

// Threads switch only at barriers and collectives, so only the race detector needs to be told.
#define KVASSAY_EMULATOR_ATOMIC(name, updated)           \
  template <class T>                                     \
  T name(T* address, std::type_identity_t<T> value) {    \
    kvassay::emulator::begin_atomic(address, sizeof(T)); \
    const T old = *address;                              \
    *address = (updated);                                \
    kvassay::emulator::end_atomic();                     \
    return old;                                          \
  }
namespace kvassay::emulator {
template <class T>
T wrapping_add(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    using Bits = std::make_unsigned_t<T>;
    return static_cast<T>(static_cast<Bits>(a) + static_cast<Bits>(b));
  } else {
    return a + b;
  }
}
}  // namespace kvassay::emulator
KVASSAY_EMULATOR_ATOMIC(atomicAdd, kvassay::emulator::wrapping_add(old, value))
KVASSAY_EMULATOR_ATOMIC(atomicExch, value)
KVASSAY_EMULATOR_ATOMIC(atomicSub, kvassay::emulator::wrapping_add<T>(old, T{0} - value))
KVASSAY_EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
KVASSAY_EMULATOR_ATOMIC(atomicMax, value > old ? value : old)
KVASSAY_EMULATOR_ATOMIC(atomicAnd, value& old)
KVASSAY_EMULATOR_ATOMIC(atomicOr, value | old)
KVASSAY_EMULATOR_ATOMIC(atomicXor, value ^ old)
#undef KVASSAY_EMULATOR_ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> compare, std::type_identity_t<T> value) {
  kvassay::emulator::begin_atomic(address, sizeof(T));
  const T old = *address;
  if (old == compare) *address = value;
  kvassay::emulator::end_atomic();
  return old;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}
template <class T>
T __ldcs(const T* address) {
  return *address;
}
template <class T>
void __stcs(T* address, const std::type_identity_t<T>& value) {
  *address = value;
}

inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
// The C library declares these names, and defines none of them.
#define __expf(value) expf(value)
#define __logf(value) logf(value)
#define __log2f(value) log2f(value)
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

// Each of the selector's four low digits, in hexadecimal, picks one of the eight bytes.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __popcll(unsigned long long bits) { return std::popcount(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

// As on a GPU, a number wins over NaN.
template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
std::common_type_t<A, B> min(A a, B b) {
  if constexpr (std::is_floating_point_v<std::common_type_t<A, B>>) return std::fmin(a, b);
  return a < b ? a : b;
}
template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
std::common_type_t<A, B> max(A a, B b) {
  if constexpr (std::is_floating_point_v<std::common_type_t<A, B>>) return std::fmax(a, b);
  return a < b ? b : a;
}
