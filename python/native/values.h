// What the extension modules need to pass values between Python and the harness.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "harness/specs/op.h"

namespace kvassay::python {

namespace nb = nanobind;

using harness::require_op;

// The built-in op of this name, or the declared op of this JSON.
const harness::Op& op_from(std::string_view name_or_spec);

// An argument that is no tensor. Choices go by name.
nb::object to_python(const harness::Argument& value, const harness::Parameter& parameter);

// A call's arguments by name, its tensors as views with __dlpack__. Throws Unsupported.
// For NumPy, a tensor of a dtype that it lacks is a pair: its bits, and the dtype's name.
nb::dict export_arguments(const harness::Op& op, const harness::Binding& binding, bool is_on_gpu,
                          bool is_for_numpy = false);
// The same, over the values that a call with contiguous tensors holds.
nb::dict export_values(const harness::Case& call);

harness::Range addresses_of(const Tensor& tensor);
// Gives `data` the tensor's offset, in a storage that begins at or just below `lowest`.
void place(harness::TensorData& data, const Tensor& tensor, int64_t lowest);
// Its values, with its strides and alignment. Waits for its GPU.
harness::TensorData copy_of(const Tensor& tensor);

}  // namespace kvassay::python
