// PTX's types, and how its floats are rounded.
#pragma once

#include <cstdint>
#include <string_view>

namespace kvassay::emulator::ptx {

// A mask of the lowest `count` bits.
constexpr uint64_t low_bits(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

enum class Rounding : uint8_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

struct FloatFormat {
  bool operator==(const FloatFormat&) const = default;

  // Bits above the format's own are ignored.
  double decode(uint64_t bits) const;
  // If it `saturates`, what is too large becomes the largest finite number.
  uint64_t encode(double value, Rounding rounding = Rounding::kNearestEven,
                  bool saturates = false) const;
  double flushed(double value) const;  // With a subnormal number as a zero of its sign.

  int exponent_bits = 0;
  int fraction_bits = 0;
  bool has_infinity = true;
  int padding_bits = 0;  // Below the fraction.
};

inline constexpr FloatFormat kHalf{5, 10};
inline constexpr FloatFormat kBrainFloat{8, 7};
inline constexpr FloatFormat kSingle{8, 23};
inline constexpr FloatFormat kDouble{11, 52};

struct Type {
  enum class Kind : uint8_t { kBits, kUnsigned, kSigned, kFloat, kPredicate };

  // Null if there is none of that name, which has no dot.
  static const Type* find(std::string_view name);
  static const Type& bits_of(int width);

  int width() const { return bits * count; }
  bool is_float() const { return kind == Kind::kFloat; }
  bool is_signed() const { return kind == Kind::kSigned; }
  // One of its elements, with the sign or with zeros in the bits above.
  uint64_t extended(uint64_t value) const {
    const int spare = 64 - bits;
    return is_signed() ? static_cast<int64_t>(value << spare) >> spare : value << spare >> spare;
  }

  std::string_view name;
  Kind kind;
  int bits;       // Of one element.
  int count = 1;  // Of the elements that are packed into it, the first in the lowest bits.
  FloatFormat format = {};
};

}  // namespace kvassay::emulator::ptx
