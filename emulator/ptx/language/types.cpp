#include "emulator/ptx/language/types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <string>

#include "emulator/ptx/language/not_supported.h"

namespace kvassay::emulator::ptx {
namespace {

using enum Type::Kind;

constexpr FloatFormat kE4m3{4, 3, /*has_infinity=*/false};
constexpr FloatFormat kE5m2{5, 2};

constexpr std::array kTypes{Type{"b8", kBits, 8},
                            Type{"b16", kBits, 16},
                            Type{"b32", kBits, 32},
                            Type{"b64", kBits, 64},
                            Type{"u8", kUnsigned, 8},
                            Type{"u16", kUnsigned, 16},
                            Type{"u32", kUnsigned, 32},
                            Type{"u64", kUnsigned, 64},
                            Type{"s8", kSigned, 8},
                            Type{"s16", kSigned, 16},
                            Type{"s32", kSigned, 32},
                            Type{"s64", kSigned, 64},
                            Type{"f16", kFloat, 16, 1, kHalf},
                            Type{"f16x2", kFloat, 16, 2, kHalf},
                            Type{"bf16", kFloat, 16, 1, kBrainFloat},
                            Type{"bf16x2", kFloat, 16, 2, kBrainFloat},
                            Type{"f32", kFloat, 32, 1, kSingle},
                            Type{"f64", kFloat, 64, 1, kDouble},
                            Type{"tf32", kFloat, 32, 1, {8, 10, true, 13}},
                            Type{"e4m3", kFloat, 8, 1, kE4m3},
                            Type{"e4m3x2", kFloat, 8, 2, kE4m3},
                            Type{"e5m2", kFloat, 8, 1, kE5m2},
                            Type{"e5m2x2", kFloat, 8, 2, kE5m2},
                            Type{"pred", kPredicate, 1}};

int least_exponent(const FloatFormat& format) { return 2 - (1 << (format.exponent_bits - 1)); }

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

bool rounds_away(Rounding rounding, bool is_negative, bool is_odd, uint64_t rest, uint64_t half) {
  switch (rounding) {
    case Rounding::kNearestEven:
      return rest > half || (rest == half && is_odd);
    case Rounding::kNearestAway:
      return rest >= half;
    case Rounding::kDown:
      return rest != 0 && is_negative;
    case Rounding::kUp:
      return rest != 0 && !is_negative;
    default:
      return false;
  }
}

}  // namespace

const Type* Type::find(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &Type::name);
  return found != kTypes.end() ? found : nullptr;
}

const Type& Type::bits_of(int width) {
  const Type* type = find("b" + std::to_string(width));
  if (type == nullptr) throw NotSupported("a value of " + std::to_string(width) + " bits");
  return *type;
}

double FloatFormat::decode(uint64_t bits) const {
  if (exponent_bits == kDouble.exponent_bits) return std::bit_cast<double>(bits);
  bits >>= padding_bits;
  const uint64_t fraction = bits & low_bits(fraction_bits);
  const uint64_t exponent = bits >> fraction_bits & low_bits(exponent_bits);
  const double sign = (bits >> (fraction_bits + exponent_bits) & 1) != 0 ? -1 : 1;
  if (exponent == low_bits(exponent_bits) && (has_infinity || fraction == low_bits(fraction_bits)))
    return std::copysign(fraction == 0 ? HUGE_VAL : NAN, sign);
  const uint64_t significand = exponent == 0 ? fraction : fraction | uint64_t{1} << fraction_bits;
  return sign * static_cast<double>(static_cast<int64_t>(significand)) *
         power_of_two(std::max(static_cast<int>(exponent) - 1, 0) + least_exponent(*this) -
                      fraction_bits);
}

uint64_t FloatFormat::encode(double value, Rounding rounding, bool saturates) const {
  const auto bits = std::bit_cast<uint64_t>(value);
  if (exponent_bits == kDouble.exponent_bits) return bits;
  const uint64_t not_a_number = low_bits(exponent_bits + fraction_bits);
  if (std::isnan(value)) return not_a_number << padding_bits;
  const bool is_negative = std::signbit(value);
  const int exponent = static_cast<int>(bits >> 52 & low_bits(11)) - 1023;
  const uint64_t significand = (bits & low_bits(52)) | (exponent > -1023 ? uint64_t{1} << 52 : 0);
  const int above_least = exponent - least_exponent(*this);
  const int dropped = std::min(52 - fraction_bits - std::min(above_least, 0), 63);
  const uint64_t half = uint64_t{1} << (dropped - 1);
  // The significand's leading one adds to the exponent, and so does a carry out of it.
  uint64_t magnitude =
      (static_cast<uint64_t>(std::max(above_least, 0)) << fraction_bits) + (significand >> dropped);
  if (rounds_away(rounding, is_negative, (magnitude & 1) != 0, significand & low_bits(dropped),
                  half))
    ++magnitude;

  const uint64_t beyond = has_infinity ? low_bits(exponent_bits) << fraction_bits : not_a_number;
  if (magnitude >= beyond) {
    const bool overflows =
        std::isinf(value) || rounds_away(rounding, is_negative, true, half, half);
    magnitude = overflows && !saturates ? beyond : beyond - 1;
  }
  return (magnitude | uint64_t{is_negative} << (exponent_bits + fraction_bits)) << padding_bits;
}

double FloatFormat::flushed(double value) const {
  return std::abs(value) < power_of_two(least_exponent(*this)) ? std::copysign(0.0, value) : value;
}

}  // namespace kvassay::emulator::ptx
