// Conversions between float32 and the two floats of 16 bits. They give what FloatFormat gives, but
// have no branches, so that the compiler vectorises a loop over them.
#pragma once

#include <bit>
#include <cstdint>

namespace kvassay::emulator::ptx {

inline constexpr uint32_t kSingleInfinity = 0x7F800000;
inline constexpr uint32_t kHalfNotANumber = 0x7FFF;  // Of both formats.
inline constexpr uint32_t kHalfBiasGap = (127 - 15) << 23;

// These two take the number from the lower 16 bits.
inline float from_brain_float(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline float from_half(uint32_t bits) {
  const uint32_t size = bits & 0x7FFF;
  const uint32_t normal = (size << 13) + (size >= 0x7C00 ? 2 * kHalfBiasGap : kHalfBiasGap);
  const auto subnormal =
      std::bit_cast<uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
  return std::bit_cast<float>((size < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

// These two round to the nearest, and a tie to the even one.
inline uint32_t to_brain_float(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return (bits & 0x7FFFFFFF) > kSingleInfinity ? kHalfNotANumber : rounded;
}

inline uint32_t to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t size = bits & 0x7FFFFFFF;
  const uint32_t normal = (size - kHalfBiasGap + 0xFFF + (size >> 13 & 1)) >> 13;
  // From one half on, a float32 has the steps of 2^-24 that a subnormal float16 has.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  const uint32_t finite = size < std::bit_cast<uint32_t>(0x1p-14F) ? subnormal : normal;
  const uint32_t magnitude = size >= std::bit_cast<uint32_t>(0x1p16F) ? 0x7C00 : finite;
  return size > kSingleInfinity ? kHalfNotANumber : magnitude | (bits >> 16 & 0x8000);
}

}  // namespace kvassay::emulator::ptx
