// An approximate operation gives a result that is as near as the C library's, and so within the
// error that PTX allows it.
#include <cmath>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/float_results.h"

namespace kvassay::emulator::ptx {
namespace {

using Formula = std::function<double(double, double, double)>;

// It takes any float type, and applies the formula to each of the packed elements.
Action element_by_element(Form& form, const Type& type, size_t arity, Formula formula) {
  const FloatFinish finish = FloatFinish::take_from(form);
  if (finish.rounding != Rounding::kNearestEven) Form::refuse();
  return lane_by_lane(form, type, std::vector(arity, &type),
                      [&type, finish, formula = std::move(formula)](const LaneInputs& in) {
                        return finish.each_element(type, in, formula);
                      });
}

Action extreme(Form& form, const Type& type) {
  const bool passes_on_nan = form.take("NaN");
  const bool mixes_signs = form.take("xorsign") && form.take("abs");
  const bool takes_least = form.is({"min"});
  const auto choose = [=]<class T>(T a, T b) -> T {
    if (std::isnan(a) || std::isnan(b)) return passes_on_nan ? a + b : std::isnan(a) ? b : a;
    const bool is_less = a == b ? std::signbit(a) : a < b;
    return is_less == takes_least ? a : b;
  };
  if (type.name == "f32" && !mixes_signs && !form.has("ftz") && form.operand_count() == 3)
    return lanewise<float, float, float>(form, choose);
  const bool has_third = form.operand_count() == 4;
  return element_by_element(form, type, has_third ? 3 : 2, [=](double a, double b, double c) {
    if (!mixes_signs) return has_third ? choose(choose(a, b), c) : choose(a, b);
    return std::copysign(choose(std::abs(a), std::abs(b)),
                         std::signbit(a) != std::signbit(b) ? -1 : 1);
  });
}

Action narrow_arithmetic(Form& form, const Type& type) {
  const auto of = [&](size_t arity, Formula formula) {
    return element_by_element(form, type, arity, std::move(formula));
  };
  if (form.is({"add"}))
    return of(2, [](double a, double b, double) { return sum_rounded_to_odd(a, b); });
  if (form.is({"sub"}))
    return of(2, [](double a, double b, double) { return sum_rounded_to_odd(a, -b); });
  if (form.is({"mul"})) return of(2, [](double a, double b, double) { return a * b; });
  if (form.is({"fma"}))
    return of(3, [](double a, double b, double c) { return sum_rounded_to_odd(a * b, c); });
  if (form.is({"neg"})) return of(1, [](double a, double, double) { return -a; });
  if (form.is({"abs"})) return of(1, [](double a, double, double) { return std::abs(a); });
  if (!form.take("approx")) Form::refuse();
  if (form.is({"ex2"})) return of(1, [](double a, double, double) { return std::exp2(a); });
  if (form.is({"tanh"})) return of(1, [](double a, double, double) { return std::tanh(a); });
  Form::refuse();
}

// This is the commonest float operation, and the C library's takes a call for each lane.
[[gnu::target_clones("arch=x86-64-v3", "default")]] void multiply_and_add(
    const Lanes<uint32_t>& a, const Lanes<uint32_t>& b, const Lanes<uint32_t>& c,
    Lanes<uint32_t>& results) {
  for (int lane = 0; lane < kWarpSize; ++lane)
    results[lane] = to_cell(
        std::fma(from_cell<float>(a[lane]), from_cell<float>(b[lane]), from_cell<float>(c[lane])));
}

Action single_fma(Form& form, const Type& type) {
  return [a = form.input(1, type), b = form.input(2, type), c = form.input(3, type),
          to = form.output(0, type)](Warp& warp, Mask active) {
    Registers& registers = warp.registers;
    Lanes<uint32_t> results;
    multiply_and_add(registers.lanes<float>(a), registers.lanes<float>(b),
                     registers.lanes<float>(c), results);
    registers.store(to, results, active);
  };
}

template <class T>
Action wide_arithmetic(Form& form, const Type& type, bool flushes) {
  const auto of_one = [&](T (*function)(T)) { return lanewise<T, T>(form, function); };
  if (form.is({"add"})) return lanewise<T, T, T>(form, std::plus());
  if (form.is({"sub"})) return lanewise<T, T, T>(form, std::minus());
  if (form.is({"mul"})) return lanewise<T, T, T>(form, std::multiplies());
  if (form.is({"fma", "mad"})) {
    if (std::is_same_v<T, float>) return single_fma(form, type);
    return lanewise<T, T, T, T>(form, [](T a, T b, T c) { return std::fma(a, b, c); });
  }
  if (form.is({"neg", "abs"})) {
    return lanewise<T, T>(form, [flushes, negates = form.is({"neg"})](T a) {
      if (flushes && a == 0) a = std::copysign(T{0}, a);
      return negates ? -a : std::abs(a);
    });
  }
  const bool is_approximate = form.take("approx");
  if (form.is({"div"})) {
    form.ignore({"full"});
    // The quick division multiplies by a reciprocal, which is zero where it would be subnormal.
    return lanewise<T, T, T>(form, [=](T a, T b) {
      return is_approximate && std::abs(b) > 0x1p126 ? a * std::copysign(T{0}, b) : a / b;
    });
  }
  if (form.is({"rcp"})) return of_one([](T a) { return 1 / a; });
  if (form.is({"sqrt"})) return of_one([](T a) { return std::sqrt(a); });
  if (!is_approximate) Form::refuse();
  if (form.is({"rsqrt"}))
    return of_one([](T a) { return static_cast<T>(1 / std::sqrt(double{a})); });
  if (form.is({"ex2"})) return of_one([](T a) { return std::exp2(a); });
  if (form.is({"lg2"}))
    return of_one([](T a) { return a == 0 ? -static_cast<T>(INFINITY) : std::log2(a); });
  if (form.is({"sin"}))
    return of_one([](T a) { return std::sin(a == 0 ? std::copysign(T{0}, a) : a); });
  if (form.is({"cos"})) return of_one([](T a) { return std::cos(a); });
  return of_one([](T a) { return std::tanh(a); });
}

Action then_clamped_to_unit(Action action, Register result) {
  return [action = std::move(action), result](Warp& warp, Mask active) {
    action(warp, active);
    Lanes<uint32_t>& cells = warp.registers.lanes<float>(result);
    for_each_lane(active, [&](int lane) {
      const auto value = from_cell<float>(cells[lane]);
      cells[lane] = to_cell(value > 0 ? std::min(value, 1.0F) : 0.0F);
    });
  };
}

}  // namespace

Action decode_float_arithmetic(Form& form) {
  if (!form.has_float_type() ||
      !form.is({"add", "sub", "mul", "fma", "mad", "div", "neg", "abs", "min", "max", "rcp", "sqrt",
                "rsqrt", "ex2", "lg2", "sin", "cos", "tanh", "copysign"}))
    return {};
  const Type& type = form.take_type();
  if (type.bits < 16 || type.format.padding_bits > 0) Form::refuse();
  if (form.is({"min", "max"})) return extreme(form, type);
  if (type.bits == 16) return narrow_arithmetic(form, type);
  if (form.is({"copysign"})) {
    return lane_by_lane(form, type, {&type, &type},
                        [sign = uint64_t{1} << (type.bits - 1)](const LaneInputs& in) {
                          return (in[0] & sign) | (in[1] & ~sign);
                        });
  }
  const Rounding rounding = take_rounding(form);
  const bool flushes = form.take("ftz");
  if (type.bits == 64)
    return with_float_mode(wide_arithmetic<double>(form, type, flushes), rounding, flushes);
  Action action = with_float_mode(wide_arithmetic<float>(form, type, flushes), rounding, flushes);
  return form.take("sat") ? then_clamped_to_unit(std::move(action), form.output(0, type)) : action;
}

}  // namespace kvassay::emulator::ptx
