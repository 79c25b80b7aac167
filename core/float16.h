// The two 16-bit float formats, on the host.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>

namespace kvassay {

class Float16Format {
 public:
  explicit constexpr Float16Format(int fraction_bits)
      : fraction_bits_(fraction_bits),
        bias_((1 << (14 - fraction_bits)) - 1),
        infinity_(0x7fff >> fraction_bits << fraction_bits) {}

  double decode(uint16_t bits) const {
    const int magnitude = bits & 0x7fff;
    const int exponent = std::max(magnitude >> fraction_bits_, 1);
    double value = (magnitude - ((exponent - 1) << fraction_bits_)) *
                   power_of_two(exponent - bias_ - fraction_bits_);
    if (magnitude == infinity_) value = std::numeric_limits<double>::infinity();
    if (magnitude > infinity_) value = std::numeric_limits<double>::quiet_NaN();
    return bits >> 15 != 0 ? -value : value;
  }

  // Rounds once, to nearest even: going by way of float would round twice.
  template <std::floating_point Real>
  uint16_t encode(Real value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | infinity_ | 1 << (fraction_bits_ - 1);
    const int exponent = std::max(std::ilogb(value), 1 - bias_);
    if (exponent > bias_) return sign | infinity_;
    // A significand that rounds up to the next power of two carries into the exponent.
    const Real significand = std::rint(std::abs(value) * power_of_two(fraction_bits_ - exponent));
    return sign | (((exponent + bias_ - 1) << fraction_bits_) + static_cast<int>(significand));
  }

 private:
  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }

  int fraction_bits_;
  int bias_;
  int infinity_;
};

inline constexpr Float16Format kFloat16(10);
inline constexpr Float16Format kBfloat16(7);

}  // namespace kvassay
