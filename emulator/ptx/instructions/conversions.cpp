#include <algorithm>
#include <cmath>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/float_results.h"
#include "emulator/ptx/instructions/half_floats.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr auto kAnyWidth = Form::Width::kAny;

// Takes .rni, .rzi, .rmi or .rpi. Null if there is none.
using Integral = double (*)(double);
Integral take_integral_rounding(Form& form) {
  constexpr std::array<Integral, 4> kRoundings{::nearbyint, ::trunc, ::floor, ::ceil};
  const std::optional<size_t> which = form.take_one_of({"rni", "rzi", "rmi", "rpi"});
  return which ? kRoundings.at(*which) : nullptr;
}

// A long double holds every integer of 64 bits.
long double number_of(const Type& type, uint64_t extended) {
  return type.is_signed() ? static_cast<long double>(static_cast<int64_t>(extended)) : extended;
}

uint64_t clamped_to(const Type& type, long double value) {
  const uint64_t most = low_bits(type.bits - (type.is_signed() ? 1 : 0));
  const uint64_t least = type.is_signed() ? ~most : 0;
  if (value >= most) return most;
  if (value <= number_of(type, least)) return least;
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

Action between_integers(Form& form, const Type& to, const Type& from) {
  if (form.take("sat")) {
    return lane_by_lane(
        form, to, {&from},
        [&to, &from](const LaneInputs& in) { return clamped_to(to, number_of(from, in[0])); },
        kAnyWidth);
  }
  const Register source = form.input(1, from, kAnyWidth);
  const Register target = form.output(0, to, kAnyWidth);
  // The narrower type decides which bits are kept, and whether their sign fills the others.
  const Type& narrower = from.bits < to.bits ? from : to;
  const uint64_t kept = low_bits(narrower.bits);
  const uint64_t sign = narrower.is_signed() ? kept / 2 + 1 : 0;
  const uint64_t limit = low_bits(to.is_signed() ? 64 : to.bits);
  return for_cell_type(Type::bits_of(source.is_wide ? 64 : 32), [&]<class From>(From) {
    return for_cell_type(Type::bits_of(target.is_wide ? 64 : 32), [&]<class To>(To) {
      return lanewise<To, From>(
          form, [=](uint64_t value) { return (((value & kept) ^ sign) - sign) & limit; });
    });
  });
}

Action integer_to_float(Form& form, const Type& to, const Type& from) {
  const FloatFinish finish = FloatFinish::take_from(form);
  const bool is_double = to.bits == 64;
  Action action = lane_by_lane(
      form, to, {&from},
      [=, &to, &from](const LaneInputs& in) -> uint64_t {
        if (in[0] == 0) return 0;
        // Both halves are exact, so only their sum rounds.
        const double high =
            0x1p32 * static_cast<double>(from.is_signed() ? static_cast<int64_t>(in[0]) >> 32
                                                          : static_cast<int64_t>(in[0] >> 32));
        const double low = static_cast<uint32_t>(in[0]);
        return finish.encode(to.format, is_double ? high + low : sum_rounded_to_odd(high, low));
      },
      kAnyWidth);
  return is_double ? with_float_mode(std::move(action), finish.rounding, /*flushes=*/false)
                   : action;
}

Action float_to_integer(Form& form, const Type& to, const Type& from) {
  const Integral rounded = take_integral_rounding(form);
  if (rounded == nullptr) Form::refuse();
  form.ignore({"sat"});  // It always saturates.
  const uint64_t for_nan =
      from.bits == 64 || to.bits == 64 ? to.extended(uint64_t{1} << (to.bits - 1)) : 0;
  return lane_by_lane(
      form, to, {&from},
      [=, &to, &from, flushes = form.take("ftz")](const LaneInputs& in) {
        const double value = from.format.decode(in[0]);
        return std::isnan(value)
                   ? for_nan
                   : clamped_to(to, rounded(flushes ? from.format.flushed(value) : value));
      },
      kAnyWidth);
}

// The conversions that kernels make most often. It is empty for any other two types.
template <float (*kWiden)(uint32_t), uint32_t (*kNarrow)(float)>
Action between_single_and(const FloatFormat& half, Form& form, const Type& to, const Type& from) {
  const bool has_narrow_output = !form.output(0, to, kAnyWidth).is_wide;
  if (!has_narrow_output) return {};
  if (from.format == half && from.count == 1 && to.format == kSingle &&
      !form.input(1, from, kAnyWidth).is_wide)
    return lanewise<float, uint32_t>(form, [](uint32_t bits) { return kWiden(bits); });
  if (from.format != kSingle || to.format != half || form.input(1, from, kAnyWidth).is_wide)
    return {};
  if (to.count == 1) return lanewise<uint32_t, float>(form, [](float x) { return kNarrow(x); });
  return lanewise<uint32_t, float, float>(
      form, [](float upper, float lower) { return kNarrow(upper) << 16 | kNarrow(lower); });
}

Action between_floats(Form& form, const Type& to, const Type& from) {
  const Integral rounded = take_integral_rounding(form);
  FloatFinish finish = FloatFinish::take_from(form);
  if (rounded == nullptr && finish == FloatFinish{.rounding = Rounding::kNearestEven}) {
    if (Action quick = between_single_and<from_half, to_half>(kHalf, form, to, from)) return quick;
    if (Action quick =
            between_single_and<from_brain_float, to_brain_float>(kBrainFloat, form, to, from))
      return quick;
  }
  // Only float32 is flushed.
  const bool flushes_input = finish.flushes && from.format == kSingle;
  finish.flushes = finish.flushes && to.format == kSingle;
  if (to.count < from.count) Form::refuse();
  // Of two operands, the first gives the upper element.
  const bool has_two = to.count > from.count;
  return lane_by_lane(
      form, to, std::vector(has_two ? 2 : 1, &from),
      [=, &to, &from](const LaneInputs& in) {
        uint64_t packed = 0;
        for (int element = 0; element < to.count; ++element) {
          double value =
              from.format.decode(has_two ? in[1 - element] : in[0] >> element * from.bits);
          if (flushes_input) value = from.format.flushed(value);
          packed |= finish.encode(to.format, rounded != nullptr ? rounded(value) : value)
                    << element * to.bits;
        }
        return packed;
      },
      kAnyWidth);
}

}  // namespace

Action decode_conversion(Form& form) {
  if (!form.is({"cvt"})) return {};
  if (form.has("pack")) Form::refuse();
  const Type& to = form.take_type();
  const Type& from = form.take_type();
  if (to.bits < 8 || from.bits < 8) Form::refuse();
  if (from.is_float()) return (to.is_float() ? between_floats : float_to_integer)(form, to, from);
  return (to.is_float() ? integer_to_float : between_integers)(form, to, from);
}

}  // namespace kvassay::emulator::ptx
