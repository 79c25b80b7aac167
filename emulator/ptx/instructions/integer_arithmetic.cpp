#include <algorithm>
#include <limits>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/lanewise.h"

namespace kvassay::emulator::ptx {
namespace {

__extension__ using Exact = __int128;
__extension__ using ExactBits = unsigned __int128;

Exact exact_value(const Type& type, uint64_t extended) {
  return type.is_signed() ? Exact{static_cast<int64_t>(extended)} : Exact{extended};
}

uint64_t high_product(const Type& type, uint64_t a, uint64_t b) {
  return static_cast<ExactBits>(exact_value(type, a)) *
             static_cast<ExactBits>(exact_value(type, b)) >>
         type.bits;
}

uint64_t saturated_to_32_bits(Exact value) {
  return std::clamp<Exact>(value, INT32_MIN, INT32_MAX);
}

// add, sub and mad with .cc, and addc, subc and madc.
Action with_carry(Form& form, const Type& type) {
  const bool takes_carry = form.name().ends_with('c');
  const bool gives_carry = form.take("cc");
  const bool multiplies = form.name().starts_with("mad");
  const bool subtracts = form.name().starts_with("sub");
  const bool is_high = multiplies && form.require_one_of({"lo", "hi"}) == 1;
  const Register a = form.input(1, type);
  const Register b = form.input(2, type);
  const Register addend = multiplies ? form.input(3, type) : b;
  return [=, &type, &bits = Type::bits_of(type.bits), to = form.output(0, type),
          carry = form.symbols().carry()](Warp& warp, Mask active) {
    Registers& registers = warp.registers;
    Mask carries = 0;
    for_each_lane(active, [&](int lane) {
      const uint64_t x = type.extended(registers.get(a, lane));
      const uint64_t y = type.extended(registers.get(b, lane));
      const Exact first = bits.extended(!multiplies ? x
                                        : is_high   ? high_product(type, x, y)
                                                    : x * y);
      const Exact second = Exact{bits.extended(registers.get(addend, lane))} +
                           (takes_carry && has_lane(registers.get(carry), lane) ? 1 : 0);
      const Exact sum = subtracts ? first - second : first + second;
      registers.set(to, lane, static_cast<uint64_t>(sum));
      carries |= Mask{sum >> type.bits != 0} << lane;
    });
    if (gives_carry) registers.store(carry, carries, active);
  };
}

Action sum(Form& form, const Type& type) {
  const bool subtracts = form.name() == "sub";
  if (type.name == "s32" && form.take("sat")) {
    return lanewise<uint32_t, int32_t, int32_t>(form, [=](int64_t a, int64_t b) {
      return saturated_to_32_bits(subtracts ? a - b : a + b);
    });
  }
  return for_cell_type(type, [&]<class T>(T) {
    return subtracts ? lanewise<T, T, T>(form, std::minus()) : lanewise<T, T, T>(form, std::plus());
  });
}

template <class Wide, class T>
Action wide_product(Form& form) {
  const auto product = [](T a, T b) { return static_cast<Cell<Wide>>(Wide{a} * Wide{b}); };
  if (form.name() == "mul") return lanewise<Cell<Wide>, T, T>(form, product);
  return lanewise<Cell<Wide>, T, T, Cell<Wide>>(
      form, [=](T a, T b, Cell<Wide> c) { return product(a, b) + c; });
}

Action product(Form& form, const Type& type) {
  enum Part : uint8_t { kLow, kHigh, kWide };
  const auto part = static_cast<Part>(form.require_one_of({"lo", "hi", "wide"}));
  const bool adds = form.name().starts_with("mad");
  const std::vector inputs(adds ? 3 : 2, &type);
  if (form.name().ends_with("24")) {
    if (part == kWide) Form::refuse();
    return lane_by_lane(form, type, inputs,
                        [=, short_type = Type{"", type.kind, 24}](const LaneInputs& in) {
                          return (short_type.extended(in[0]) * short_type.extended(in[1]) >>
                                  (part == kHigh ? 16 : 0)) +
                                 in[2];
                        });
  }
  if (part == kHigh)
    return lane_by_lane(form, type, inputs, [&type](const LaneInputs& in) {
      return high_product(type, in[0], in[1]) + in[2];
    });
  if (part == kLow) {
    return for_cell_type(type, [&]<class T>(T) {
      return adds ? lanewise<T, T, T, T>(form, [](T a, T b, T c) { return a * b + c; })
                  : lanewise<T, T, T>(form, std::multiplies());
    });
  }
  if (type.bits == 32)
    return type.is_signed() ? wide_product<int64_t, int32_t>(form)
                            : wide_product<uint64_t, uint32_t>(form);
  if (type.bits != 16) Form::refuse();
  return type.is_signed() ? wide_product<int32_t, int16_t>(form)
                          : wide_product<uint32_t, uint16_t>(form);
}

Action quotient(Form& form, const Type& type) {
  return lane_by_lane(form, type, {&type, &type},
                      [&type, is_rest = form.name() == "rem"](const LaneInputs& in) -> uint64_t {
                        if (in[1] == 0)
                          return ~uint64_t{0};  // PTX leaves it open, and a GPU does not trap.
                        if (!type.is_signed()) return is_rest ? in[0] % in[1] : in[0] / in[1];
                        const auto divisor = static_cast<int64_t>(in[1]);
                        if (divisor == -1) return is_rest ? 0 : -in[0];
                        return is_rest ? static_cast<int64_t>(in[0]) % divisor
                                       : static_cast<int64_t>(in[0]) / divisor;
                      });
}

Action dot_product(Form& form, const Type& first) {
  const Type& second = form.take_type();
  const int terms = form.name() == "dp4a" ? 4 : 2;
  const int skipped = terms == 2 && form.require_one_of({"lo", "hi"}) == 1 ? 2 : 0;
  return lane_by_lane(form, first, {&first, &second, &first},
                      [=, a = Type{"", first.kind, 32 / terms},
                       b = Type{"", second.kind, 8}](const LaneInputs& in) {
                        uint64_t total = in[2];
                        for (int i = 0; i < terms; ++i)
                          total += a.extended(in[0] >> i * a.bits) *
                                   b.extended(in[1] >> (skipped + i) * b.bits);
                        return total;
                      });
}

}  // namespace

Action decode_integer_arithmetic(Form& form) {
  if (form.has_float_type() ||
      !form.is({"add", "addc", "sub", "subc", "mul", "mul24", "mad", "mad24", "madc", "div", "rem",
                "abs", "neg", "min", "max", "sad", "dp2a", "dp4a"}))
    return {};
  const Type& type = form.take_type();
  if (type.bits < 16) Form::refuse();
  if (form.has("cc") || form.name().ends_with('c')) return with_carry(form, type);
  if (form.is({"add", "sub"})) return sum(form, type);
  if (form.is({"mul", "mul24", "mad", "mad24"})) return product(form, type);
  if (form.is({"div", "rem"})) return quotient(form, type);
  if (form.is({"dp2a", "dp4a"})) return dot_product(form, type);
  if (form.is({"neg"}))
    return for_cell_type(type, [&]<class T>(T) { return lanewise<T, T>(form, std::negate()); });
  if (form.is({"abs", "sad"})) {
    return lane_by_lane(
        form, type, std::vector(form.is({"abs"}) ? 1 : 3, &type), [&type](const LaneInputs& in) {
          return in[2] + (exact_value(type, in[0]) < exact_value(type, in[1]) ? in[1] - in[0]
                                                                              : in[0] - in[1]);
        });
  }
  const bool is_rectified = form.take("relu");
  return for_integer_type(type, [&]<class T>(T) {
    return lanewise<T, T, T>(
        form, [takes_least = form.is({"min"}),
               floor = is_rectified ? T{0} : std::numeric_limits<T>::min()](T a, T b) {
          return std::max((a < b) == takes_least ? a : b, floor);
        });
  });
}

}  // namespace kvassay::emulator::ptx
