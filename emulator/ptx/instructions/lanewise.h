// Makes the actions of operations in which each lane computes its first operand from the others.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "emulator/ptx/decoding/form.h"

namespace kvassay::emulator::ptx {

template <class T>
const Type& type_for() {
  if constexpr (std::is_floating_point_v<T>) return *Type::find(sizeof(T) == 4 ? "f32" : "f64");
  return Type::bits_of(8 * sizeof(T));
}

template <class T>
T from_cell(Cell<T> cell) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(cell);
  } else {
    return static_cast<T>(cell);
  }
}

template <class T>
Cell<T> to_cell(T value) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr uint32_t kNotANumber = 0x7FFFFFFF;  // The only one that a GPU computes.
    return std::isnan(value) ? kNotANumber : std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<Cell<T>>(value);
  }
}

// For common operations. It computes all lanes in a loop that the compiler vectorises, so `compute`
// must be defined for any bits.
template <class Result, class... Inputs>
Action lanewise(Form& form, auto compute) {
  if (form.operand_count() != 1 + sizeof...(Inputs)) Form::refuse();
  return [&]<size_t... kIndices>(std::index_sequence<kIndices...>) -> Action {
    const std::array from{form.input(kIndices + 1, type_for<Inputs>())...};
    return [from, compute, to = form.output(0, type_for<Result>())](Warp& warp, Mask active) {
      Registers& registers = warp.registers;
      Lanes<Cell<Result>> results;
      for (int lane = 0; lane < kWarpSize; ++lane) {
        results[lane] = to_cell(static_cast<Result>(
            compute(from_cell<Inputs>(registers.lanes<Inputs>(from[kIndices])[lane])...)));
      }
      registers.store(to, results, active);
    };
  }(std::index_sequence_for<Inputs...>());
}

// For the others. `compute` gets one lane's inputs, each extended to 64 bits by its type.
using LaneInputs = std::array<uint64_t, 4>;
Action lane_by_lane(Form& form, const Type& result, const std::vector<const Type*>& inputs,
                    std::function<uint64_t(const LaneInputs&)> compute,
                    Form::Width width = Form::Width::kOwn);

// Calls `make` with a zero of the C++ type for an integer type of 16 bits or more.
auto for_integer_type(const Type& type, const auto& make) {
  if (type.bits < 16 || type.is_float()) Form::refuse();
  if (type.is_signed())
    return type.bits == 16 ? make(int16_t{}) : type.bits == 32 ? make(int32_t{}) : make(int64_t{});
  return type.bits == 16 ? make(uint16_t{}) : type.bits == 32 ? make(uint32_t{}) : make(uint64_t{});
}

// The same for an operation whose low bits depend only on the low bits of its inputs.
Action for_cell_type(const Type& type, const auto& make) {
  if (type.kind == Type::Kind::kPredicate) Form::refuse();
  return type.width() == 64 ? make(uint64_t{}) : make(uint32_t{});
}

// Takes .rn, .rz, .rm or .rp. It is to the nearest if there is none.
Rounding take_rounding(Form& form);
// Runs an action under that rounding, and with subnormal inputs and results as zeros if it
// `flushes`.
Action with_float_mode(Action action, Rounding rounding, bool flushes);

}  // namespace kvassay::emulator::ptx
