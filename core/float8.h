// The two 8-bit float formats, on the host. e4m3fn has four bits of exponent and three of fraction.
// It has no infinity, and its largest magnitude stands for NaN. e5m2 is the upper half of a
// float16.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/float16.h"

namespace kvassay {

inline constexpr double kLargestE4m3fn = 448;
inline constexpr double kLargestE5m2 = 57344;

inline double decode_e4m3fn(uint8_t bits) {
  const int magnitude = bits & 0x7f;
  const int exponent = std::max(magnitude >> 3, 1);
  const double value = magnitude == 0x7f
                           ? std::numeric_limits<double>::quiet_NaN()
                           : (magnitude - 8 * (exponent - 1)) * 0x1p-10 * (1 << exponent);
  return bits >> 7 != 0 ? -value : value;
}

// Rounds to nearest even. As in PyTorch, a value that rounds to more than the largest becomes NaN.
inline uint8_t encode_e4m3fn(double value) {
  const int sign = std::signbit(value) ? 0x80 : 0;
  if (!(std::abs(value) <= kLargestE4m3fn + 16)) return sign | 0x7f;
  const int exponent = std::max(std::ilogb(value), -6);
  // A significand that rounds up to the next power of two carries into the exponent.
  const double significand = std::rint(std::ldexp(std::abs(value), 3 - exponent));
  return sign | (8 * (exponent + 6) + static_cast<int>(significand));
}

inline double decode_e5m2(uint8_t bits) { return kFloat16.decode(bits << 8); }

// Rounds to nearest even.
inline uint8_t encode_e5m2(double value) {
  const int sign = std::signbit(value) ? 0x80 : 0;
  if (std::isnan(value)) return sign | 0x7e;
  const int exponent = std::max(std::ilogb(value), -14);
  if (exponent > 15) return sign | 0x7c;
  const double significand = std::rint(std::ldexp(std::abs(value), 2 - exponent));
  return sign | (4 * (exponent + 14) + static_cast<int>(significand));
}

}  // namespace kvassay
