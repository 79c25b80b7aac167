#include "emulator/ptx/decoding/form.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "emulator/ptx/language/not_supported.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr std::string_view kSink = "_";

void check_width(Register which, const Type& type, Form::Width width) {
  const bool needs_wide = type.width() == 64;
  if (which.is_wide ? !needs_wide && width == Form::Width::kOwn : needs_wide)
    throw NotSupported("a register of another size than the type");
}

}  // namespace

Form::Form(const Operation& operation, Kernel& kernel, Symbols& symbols)
    : instruction{.operation = &operation},
      operation_(operation),
      kernel_(kernel),
      symbols_(symbols) {
  if (!operation.problem.empty()) throw NotSupported(operation.problem);
  modifiers_.assign(operation.words.begin() + 1, operation.words.end());
  if (operation.guard) instruction.guard = predicate(*operation.guard);
}

bool Form::is(std::initializer_list<std::string_view> names) const {
  return std::ranges::count(names, name()) > 0;
}

bool Form::has_float_type() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    const Type* type = Type::find(modifier);
    return type != nullptr && type->is_float();
  });
}

bool Form::has(std::string_view modifier) const {
  return std::ranges::count(modifiers_, modifier) > 0;
}

bool Form::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<size_t> Form::take_one_of(std::initializer_list<std::string_view> modifiers) {
  const auto* taken =
      std::ranges::find_if(modifiers, [&](std::string_view each) { return take(each); });
  return taken != modifiers.end() ? std::optional(taken - modifiers.begin()) : std::nullopt;
}

size_t Form::require_one_of(std::initializer_list<std::string_view> modifiers) {
  const std::optional<size_t> taken = take_one_of(modifiers);
  if (!taken) refuse();
  return *taken;
}

void Form::ignore(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) take(modifier);
}

void Form::ignore_with_prefix(std::string_view prefix) {
  std::erase_if(modifiers_,
                [&](std::string_view modifier) { return modifier.starts_with(prefix); });
}

const Type& Form::take_type() {
  const auto found = std::ranges::find_if(modifiers_, Type::find);
  if (found == modifiers_.end()) refuse();
  const Type& type = *Type::find(*found);
  modifiers_.erase(found);
  return type;
}

void Form::refuse() { throw NotSupported(""); }

const Operand& Form::operand(size_t index) const {
  if (index >= operand_count()) throw NotSupported("too few operands");
  return operation_.operands[index];
}

std::vector<Operand> Form::items(size_t index) const {
  const Operand& whole = operand(index);
  return whole.kind == Operand::Kind::kList ? whole.items : std::vector{whole};
}

Register Form::input(const Operand& operand, const Type& type, Width width) {
  const bool is_wide = type.width() == 64;
  if (operand.kind == Operand::Kind::kList && operand.items.size() == 1)
    return input(operand.items[0], type, width);
  if (operand.kind >= Operand::Kind::kAddress) refuse();
  if (operand.kind != Operand::Kind::kName)
    return symbols_.constant(is_wide, operand.literal_as(type));
  if (operand.name == kSink) return symbols_.constant(is_wide, 0);
  const Symbol symbol = symbols_.find(operand.name);
  if (symbol.kind == Symbol::Kind::kVariable)
    return symbols_.constant(is_wide, symbol.address + operand.value, symbol.is_dynamic_shared);
  if (symbol.kind != Symbol::Kind::kRegister || operand.value != 0) refuse();
  check_width(symbol.value, type, width);
  symbols_.note_read(symbol.value);
  return symbol.value;
}

Register Form::output(const Operand& operand, const Type& type, Width width) {
  if (operand.kind == Operand::Kind::kList && operand.items.size() == 1)
    return output(operand.items[0], type, width);
  if (operand.kind != Operand::Kind::kName) refuse();
  if (operand.name == kSink) return symbols_.new_register(type.width() == 64);
  const Symbol symbol = symbols_.find(operand.name);
  if (symbol.kind != Symbol::Kind::kRegister) refuse();
  check_width(symbol.value, type, width);
  return outputs_.emplace_back(symbol.value);
}

std::vector<Register> Form::inputs(size_t index, size_t count, const Type& type, Width width) {
  std::vector<Register> registers;
  for (const Operand& item : items(index)) registers.push_back(input(item, type, width));
  if (registers.size() != count) refuse();
  return registers;
}

std::vector<Register> Form::outputs(size_t index, size_t count, const Type& type, Width width) {
  std::vector<Register> registers;
  for (const Operand& item : items(index)) registers.push_back(output(item, type, width));
  if (registers.size() != count) refuse();
  return registers;
}

Predicate Form::predicate_named(std::string_view name) {
  if (name.empty() || name == kSink) return symbols_.new_predicate();
  const Symbol symbol = symbols_.find(name);
  if (symbol.kind != Symbol::Kind::kPredicate) refuse();
  return symbol.predicate;
}

Predicate Form::predicate(const Operand& operand) {
  if (operand.kind > Operand::Kind::kInteger) refuse();
  const bool is_literal = operand.kind == Operand::Kind::kInteger;
  Predicate value = is_literal ? Predicate() : predicate_named(operand.name);
  if (operand.is_negated != (is_literal && operand.value == 0)) value.flip = kAllLanes;
  return value;
}

Address Form::address(size_t index, Space space) {
  const Operand& place = operand(index);
  if (place.kind != Operand::Kind::kAddress) refuse();
  if (place.name.empty()) return {symbols_.constant(/*is_wide=*/true, 0), place.value};
  const Symbol symbol = symbols_.find(place.name);
  if (symbol.kind == Symbol::Kind::kPredicate) refuse();
  if (symbol.kind == Symbol::Kind::kRegister) {
    symbols_.note_read(symbol.value);
    return {symbol.value, place.value};
  }
  const uint64_t window = space == Space::kGeneric ? window_of(symbol.space) : 0;
  return {symbols_.constant(/*is_wide=*/true, symbol.address | window, symbol.is_dynamic_shared),
          place.value};
}

uint64_t Form::integer(size_t index) const {
  if (operand(index).kind != Operand::Kind::kInteger) refuse();
  return operand(index).value;
}

void Form::gather_members(size_t index) {
  instruction.flow = Instruction::Flow::kCollective;
  instruction.members = input(index, Type::bits_of(32));
}

void Form::gather_warp() {
  instruction.flow = Instruction::Flow::kCollective;
  instruction.members = symbols_.constant(/*is_wide=*/false, kAllLanes);
}

void Form::make_barrier(const BarrierUse& use) {
  instruction.flow = Instruction::Flow::kBarrier;
  instruction.target = static_cast<uint32_t>(kernel_.barrier_uses.size());
  kernel_.barrier_uses.push_back(use);
}

Instruction Form::finish(Action action) {
  if (!modifiers_.empty()) throw NotSupported(fmt::format("the modifier .{}", modifiers_.front()));
  for (const Register written : outputs_) {
    if (!operation_.guard) symbols_.note_write(written);
  }
  instruction.action = std::move(action);
  return std::move(instruction);
}

}  // namespace kvassay::emulator::ptx
