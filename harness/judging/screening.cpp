#include "harness/judging/screening.h"

#include <algorithm>

#include "harness/backends/backend.h"

namespace kvassay::harness {
namespace {

// Returns a tensor with the same dtype, shape and layout, but with no stored rows, so that it takes
// no memory.
TensorData hollow(const TensorData& tensor) {
  return {.dtype = tensor.dtype,
          .shape = tensor.shape,
          .rows = Integers{},
          .strides = tensor.strides,
          .offset = tensor.offset,
          .byte_offset = tensor.byte_offset,
          .storage = tensor.storage,
          .on_host = tensor.on_host};
}

// No rule reads a float tensor's values, so the returned call is refused exactly if `call` is.
Case without_float_values(const Case& call) {
  Case outline{.op = call.op, .conditions = call.conditions, .declared_op = call.declared_op};
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    const bool is_hollowed = tensor != nullptr && is_float(tensor->dtype) && !tensor->shape.empty();
    outline.set(name, is_hollowed ? hollow(*tensor) : value);
  }
  const bool is_all_on_host = std::ranges::all_of(call.args, [](const auto& argument) {
    const auto* tensor = std::get_if<TensorData>(&argument.second);
    return tensor == nullptr || tensor->on_host;
  });
  for (auto [name, result] : op_of(call).results(call)) {
    result.on_host |= is_all_on_host;
    if (!call.has(name)) outline.set(name, hollow(result));
  }
  return outline;
}

}  // namespace

Screening screen(const Case& call) {
  const Op& op = op_of(call);
  const bool computes_floats = std::ranges::any_of(
      op.results(call), [](const auto& result) { return is_float(result.second.dtype); });
  const Case outline = without_float_values(call);
  try {
    const Layout layout(op, outline, Packing::kGuarded);
    const Image image(layout);
    op.check(image.binding());
    if (computes_floats) return {.has_bad_data = op.has_bad_data(image.binding())};
  } catch (const Error& error) {
    return {.refusal = error};
  }

  const Layout layout(op, call, Packing::kGuarded);
  if (layout.is_aliased()) return {};
  const Result result = make_reference_backend()->run(op, Image(layout));
  return {.refusal = result.refusal, .has_bad_data = result.outcome.bad_data};
}

}  // namespace kvassay::harness
