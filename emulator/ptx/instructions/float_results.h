// The modifiers with which an operation turns an exact value into a float.
#pragma once

#include <cmath>

#include "emulator/ptx/instructions/lanewise.h"

namespace kvassay::emulator::ptx {

struct FloatFinish {
  bool operator==(const FloatFinish&) const = default;

  static FloatFinish take_from(Form& form) {
    return {form.take("rna") ? Rounding::kNearestAway : take_rounding(form), form.take("ftz"),
            form.take("sat"), form.take("relu"), form.take("satfinite")};
  }

  uint64_t encode(const FloatFormat& format, double value) const {
    if (clamps_to_unit) value = value > 0 ? std::min(value, 1.0) : 0;
    if (is_rectified && std::signbit(value) && !std::isnan(value)) value = 0;
    const uint64_t bits = format.encode(value, rounding, stays_finite);
    return flushes ? format.encode(format.flushed(format.decode(bits))) : bits;
  }

  // Applies `formula` to each of the elements that are packed into the operands.
  uint64_t each_element(const Type& type, const LaneInputs& in, const auto& formula) const {
    uint64_t packed = 0;
    for (int shift = 0; shift < type.width(); shift += type.bits) {
      const auto element = [&](size_t index) {
        const double value = type.format.decode(in[index] >> shift);
        return flushes ? type.format.flushed(value) : value;
      };
      packed |= encode(type.format, formula(element(0), element(1), element(2))) << shift;
    }
    return packed;
  }

  Rounding rounding;
  bool flushes;
  bool clamps_to_unit;
  bool is_rectified;
  bool stays_finite;
};

// The sum, with its last bit set if it is not exact. Rounding that to a narrower format gives what
// rounding the exact sum would.
inline double sum_rounded_to_odd(double a, double b) {
  const double sum = a + b;
  const double of_b = sum - a;
  const double error = (a - (sum - of_b)) + (b - of_b);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, std::copysign(HUGE_VAL, error));
}

}  // namespace kvassay::emulator::ptx
