#include <algorithm>
#include <bit>
#include <cmath>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/lanewise.h"
#include "emulator/ptx/machine/coverage.h"

namespace kvassay::emulator::ptx {
namespace {

// In a lane that is in none of these, a value is NaN.
struct Order {
  Mask less = 0;
  Mask equal = 0;
  Mask greater = 0;
};

// Compares one of the elements that are packed into the operands.
using Ordering = std::function<Order(Warp&, Mask active, int element)>;

constexpr Lanes<Mask> kLaneBits = [] {
  Lanes<Mask> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

Order order_of(const auto& first, const auto& second) {
  Order order;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto a = first(lane);
    const auto b = second(lane);
    order.less |= kLaneBits[lane] & -Mask{a < b};
    order.equal |= kLaneBits[lane] & -Mask{a == b};
    order.greater |= kLaneBits[lane] & -Mask{a > b};
  }
  return order;
}

template <class T>
Ordering native_ordering(Register a, Register b) {
  return [=](Warp& warp, Mask active, int /*element*/) {
    const auto values_of = [&](Register which) {
      return
          [&cells = warp.registers.lanes<T>(which)](int lane) { return from_cell<T>(cells[lane]); };
    };
    if constexpr (std::is_integral_v<T>) {
      const int lane = std::countr_zero(active);
      const auto [low, high] = std::minmax({values_of(a)(lane), values_of(b)(lane)});
      note_coverage(warp.block().kernel().coverage_seed, warp.pc(),
                    std::bit_width(static_cast<uint64_t>(high) - static_cast<uint64_t>(low)));
    }
    return order_of(values_of(a), values_of(b));
  };
}

Ordering ordering_of(Form& form, const Type& type) {
  const Register a = form.input(1, type);
  const Register b = form.input(2, type);
  const bool flushes = form.take("ftz");
  if (!type.is_float())
    return for_integer_type(type, [&]<class T>(T) { return native_ordering<T>(a, b); });
  if (type.name == "f32" && !flushes) return native_ordering<float>(a, b);
  return [=, &type](Warp& warp, Mask /*active*/, int element) {
    const auto values_of = [&](Register which) {
      return [&, which](int lane) {
        const double value =
            type.format.decode(warp.registers.get(which, lane) >> element * type.bits);
        return flushes ? type.format.flushed(value) : value;
      };
    };
    return order_of(values_of(a), values_of(b));
  };
}

// A comparison such as .geu, and the .and, .or or .xor that combines it with a predicate.
class Condition {
 public:
  explicit Condition(Form& form) {
    // The bits of an index say whether it holds if less, if equal, if greater and if unordered.
    const std::optional<size_t> of_unsigned =
        form.take_one_of({"", "lo", "", "ls", "hi", "", "hs"});
    cases_ = of_unsigned ? *of_unsigned
                         : form.require_one_of({"", "lt", "eq", "le", "gt", "ne", "ge", "num",
                                                "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
    const std::optional<size_t> combination = form.take_one_of({"and", "or", "xor"});
    combination_ = combination.value_or(0);
    if (combination) other_ = form.predicate(3);
  }

  Mask holds_in(const Order& order) const {
    const auto if_case = [&](size_t bit, Mask lanes) {
      return (cases_ >> bit & 1) != 0 ? lanes : 0;
    };
    return if_case(0, order.less) | if_case(1, order.equal) | if_case(2, order.greater) |
           if_case(3, ~(order.less | order.equal | order.greater));
  }

  Mask combined(Mask lanes, const Registers& registers) const {
    const Mask other = registers.get(other_);
    return combination_ == 0 ? lanes & other : combination_ == 1 ? lanes | other : lanes ^ other;
  }

 private:
  size_t cases_;
  size_t combination_;
  Predicate other_;
};

Action set_predicates(Form& form) {
  const Type& type = form.take_type();
  return [condition = Condition(form), compare = ordering_of(form, type), is_pair = type.count == 2,
          first = form.predicate_output(0),
          second = form.predicate_after_bar(0)](Warp& warp, Mask active) {
    const Mask holds = condition.holds_in(compare(warp, active, 0));
    const Mask of_second = condition.combined(
        is_pair ? condition.holds_in(compare(warp, active, 1)) : ~holds, warp.registers);
    warp.registers.store(first, condition.combined(holds, warp.registers), active);
    warp.registers.store(second, of_second, active);
  };
}

Action set_value(Form& form) {
  const Type& result = form.take_type();
  const Type& type = form.take_type();
  const int bits = result.width() / type.count;
  const uint64_t yes = result.is_float() ? result.format.encode(1) : low_bits(bits);
  return [=, condition = Condition(form), compare = ordering_of(form, type), count = type.count,
          to = form.output(0, result)](Warp& warp, Mask active) {
    Lanes<uint64_t> values{};
    for (int element = 0; element < count; ++element) {
      const Mask holds =
          condition.combined(condition.holds_in(compare(warp, active, element)), warp.registers);
      for_each_lane(holds, [&](int lane) { values[lane] |= yes << element * bits; });
    }
    for_each_lane(active, [&](int lane) { warp.registers.set(to, lane, values[lane]); });
  };
}

Action select(Form& form) {
  const Type& type = form.take_type();
  return for_cell_type(type, [&]<class T>(T) -> Action {
    return [a = form.input(1, type), b = form.input(2, type), which = form.predicate(3),
            to = form.output(0, type)](Warp& warp, Mask active) {
      Registers& registers = warp.registers;
      const Mask takes_first = registers.get(which);
      const Lanes<T>& first = registers.lanes<T>(a);
      const Lanes<T>& second = registers.lanes<T>(b);
      Lanes<T> results;
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const T mask = -T{(takes_first & kLaneBits[lane]) != 0};
        results[lane] = (first[lane] & mask) | (second[lane] & ~mask);
      }
      registers.store(to, results, active);
    };
  });
}

Action select_by_sign(Form& form) {
  const Type& type = form.take_type();
  const Type& chooser = form.take_type();
  return lane_by_lane(form, type, {&type, &type, &chooser},
                      [&chooser, flushes = form.take("ftz")](const LaneInputs& in) {
                        if (!chooser.is_float())
                          return static_cast<int64_t>(in[2]) >= 0 ? in[0] : in[1];
                        const double value = chooser.format.decode(in[2]);
                        return (flushes ? chooser.format.flushed(value) : value) >= 0 ? in[0]
                                                                                      : in[1];
                      });
}

Action classify(Form& form) {
  const size_t kind =
      form.require_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type& type = form.take_type();
  if (!type.is_float()) Form::refuse();
  return [=, &type, from = form.input(1, type), to = form.predicate_output(0)](Warp& warp,
                                                                               Mask active) {
    Mask holds = 0;
    for_each_lane(active, [&](int lane) {
      const double value = type.format.decode(warp.registers.get(from, lane));
      const bool is_subnormal = std::isfinite(value) && type.format.flushed(value) != value;
      const std::array answers{std::isfinite(value),
                               std::isinf(value),
                               !std::isnan(value),
                               std::isnan(value),
                               std::isfinite(value) && !is_subnormal,
                               is_subnormal};
      holds |= Mask{answers.at(kind)} << lane;
    });
    warp.registers.store(to, holds, active);
  };
}

}  // namespace

Action decode_comparison(Form& form) {
  if (form.is({"setp"})) return set_predicates(form);
  if (form.is({"set"})) return set_value(form);
  if (form.is({"selp"})) return select(form);
  if (form.is({"slct"})) return select_by_sign(form);
  return form.is({"testp"}) ? classify(form) : Action();
}

}  // namespace kvassay::emulator::ptx
