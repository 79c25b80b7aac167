// One operation while it is decoded. A decoder takes each modifier that it understands, and the
// operation is not supported if any is left over. All of these throw NotSupported.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "emulator/ptx/decoding/symbols.h"

namespace kvassay::emulator::ptx {

struct Address {
  uint64_t in(const Registers& registers, int lane) const {
    return registers.get(base, lane) + offset;
  }

  Lanes<uint64_t> in_lanes(const Registers& registers) const {
    Lanes<uint64_t> addresses = registers.widened(base);
    for (uint64_t& address : addresses) address += offset;
    return addresses;
  }

  Register base;
  uint64_t offset;
};

class Form {
 public:
  Form(const Operation& operation, Kernel& kernel, Symbols& symbols);

  std::string_view name() const { return operation_.words.front(); }
  bool is(std::initializer_list<std::string_view> names) const;
  bool has_float_type() const;
  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  // The index of the one that it has taken.
  std::optional<size_t> take_one_of(std::initializer_list<std::string_view> modifiers);
  size_t require_one_of(std::initializer_list<std::string_view> modifiers);
  void ignore(std::initializer_list<std::string_view> modifiers);
  void ignore_with_prefix(std::string_view prefix);
  const Type& take_type();  // The first that is left.
  [[noreturn]] static void refuse();

  size_t operand_count() const { return operation_.operands.size(); }
  const Operand& operand(size_t index) const;
  std::vector<Operand> items(size_t index) const;  // An operand that is no list is its only item.

  // Only loads, stores and conversions may use a register that is wider than their type.
  enum class Width : uint8_t { kOwn, kAny };
  Register input(const Operand& operand, const Type& type, Width width = Width::kOwn);
  Register output(const Operand& operand, const Type& type, Width width = Width::kOwn);
  Register input(size_t index, const Type& type, Width width = Width::kOwn) {
    return input(operand(index), type, width);
  }
  Register output(size_t index, const Type& type, Width width = Width::kOwn) {
    return output(operand(index), type, width);
  }
  std::vector<Register> inputs(size_t index, size_t count, const Type& type,
                               Width width = Width::kOwn);
  std::vector<Register> outputs(size_t index, size_t count, const Type& type,
                                Width width = Width::kOwn);
  Predicate predicate(const Operand& operand);
  Predicate predicate(size_t index) { return predicate(operand(index)); }
  Predicate predicate_output(size_t index) { return predicate_named(operand(index).name); }
  Predicate predicate_after_bar(size_t index) {
    return predicate_named(operand(index).second_name);
  }
  Address address(size_t index, Space space);
  uint64_t integer(size_t index) const;

  // Makes it wait for the lanes that this operand names, or for the whole warp.
  void gather_members(size_t index);
  void gather_warp();
  void make_barrier(const BarrierUse& use);

  Kernel& kernel() const { return kernel_; }
  Symbols& symbols() const { return symbols_; }
  Instruction finish(Action action);

  Instruction instruction;

 private:
  Predicate predicate_named(std::string_view name);

  const Operation& operation_;
  Kernel& kernel_;
  Symbols& symbols_;
  std::vector<std::string_view> modifiers_;
  std::vector<Register> outputs_;
};

}  // namespace kvassay::emulator::ptx
