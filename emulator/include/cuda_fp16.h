#pragma once

#include <bit>

struct __half {
  __half() = default;
  __half(float value) : bits(std::bit_cast<unsigned short>(static_cast<_Float16>(value))) {}
  operator float() const { return std::bit_cast<_Float16>(bits); }
  // A GPU rounds these to 16 bits. Through the conversion above they would give a float.
  friend void operator+(__half, __half) = delete;
  friend void operator-(__half, __half) = delete;
  friend void operator*(__half, __half) = delete;
  friend void operator/(__half, __half) = delete;

  unsigned short bits;
};
using half = __half;

inline __half __ushort_as_half(unsigned short bits) { return std::bit_cast<__half>(bits); }
inline unsigned short __half_as_ushort(__half value) { return value.bits; }
inline float __half2float(__half value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline __half __float2half(float value) { return value; }
