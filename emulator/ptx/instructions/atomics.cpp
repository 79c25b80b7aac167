#include <cstring>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/float_results.h"
#include "emulator/ptx/instructions/memory_modifiers.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {
namespace {

enum class Change : uint8_t {
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kIncrement,
  kDecrement,
  kExchange,
  kCompareAndSwap
};

uint64_t changed_floats(Change change, const Type& type, uint64_t old, uint64_t operand,
                        bool is_global) {
  // In global memory, but not in shared memory, an addition of float32 flushes subnormal numbers.
  const FloatFinish finish{.flushes = is_global && type.format == kSingle};
  return finish.each_element(type, {old, operand}, [&](double a, double b, double /*unused*/) {
    if (change == Change::kAdd) return type.bits == 64 ? a + b : sum_rounded_to_odd(a, b);
    return change == Change::kMin ? std::fmin(a, b) : std::fmax(a, b);
  });
}

uint64_t changed_integer(Change change, const Type& type, uint64_t old, uint64_t operand,
                         uint64_t replacement) {
  old = type.extended(old);
  operand = type.extended(operand);
  const bool is_less =
      type.is_signed() ? static_cast<int64_t>(old) < static_cast<int64_t>(operand) : old < operand;
  switch (change) {
    case Change::kAdd:
      return old + operand;
    case Change::kMin:
      return is_less ? old : operand;
    case Change::kMax:
      return is_less ? operand : old;
    case Change::kAnd:
      return old & operand;
    case Change::kOr:
      return old | operand;
    case Change::kXor:
      return old ^ operand;
    case Change::kIncrement:
      return is_less ? old + 1 : 0;
    case Change::kDecrement:
      return old == 0 || old > operand ? operand : old - 1;
    case Change::kExchange:
      return operand;
    default:
      return old == operand ? replacement : old;
  }
}

}  // namespace

Action decode_atomic(Form& form) {
  if (!form.is({"atom", "red"})) return {};
  ignore_cache_hints(form);
  form.ignore({"noftz"});
  const Space space = take_space(form);
  const MemoryOrder order = MemoryOrder::take_from(form);
  const auto change = static_cast<Change>(
      form.require_one_of({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  const size_t length = take_vector_length(form);
  const Type& type = form.take_type();
  const size_t bytes = type.width() / 8;
  if (bytes < 2 || length * bytes > 16 || (type.is_float() && change > Change::kMax))
    Form::refuse();

  const size_t first = form.is({"atom"}) ? 1 : 0;
  const Address address = form.address(first, space);
  const std::vector<Register> operands = form.inputs(first + 1, length, type);
  const Register replacement =
      change == Change::kCompareAndSwap ? form.input(first + 2, type) : operands[0];
  const std::vector<Register> to =
      first == 1 ? form.outputs(0, length, type) : std::vector<Register>();
  using Update = Accesses::Update;
  const Update kind = change == Change::kCompareAndSwap ? Update::kCompareAndSwap
                      : to.empty()                      ? Update::kReduction
                                                        : Update::kFetch;
  return [=, &type](Warp& warp, Mask active) {
    Accesses accesses(warp, space, length * bytes, order.coherence);
    order.begin(accesses);
    Registers& registers = warp.registers;
    int lane = 0;
    const std::function compute = [&](std::byte* data, bool is_global) {
      for (size_t i = 0; i < length; ++i, data += bytes) {
        const uint64_t old = load_bits(data, static_cast<int>(bytes));
        const uint64_t operand = registers.get(operands[i], lane);
        const uint64_t value =
            type.is_float()
                ? changed_floats(change, type, old, operand, is_global)
                : changed_integer(change, type, old, operand, registers.get(replacement, lane));
        std::memcpy(data, &value, bytes);
        if (!to.empty()) registers.set(to[i], lane, old);
      }
    };
    // The lanes take their turns in no promised order.
    const int start = schedule().pick_bit(active);
    for_each_lane(std::rotr(active, start), [&](int turn) {
      lane = (start + turn) % kWarpSize;
      accesses.update(lane, address.in(registers, lane), kind, compute);
    });
  };
}

}  // namespace kvassay::emulator::ptx
