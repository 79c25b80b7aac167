// What the extension modules need to pass values between Python and the harness.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "harness/specs/op.h"

namespace kvassay::python {

namespace nb = nanobind;

using harness::require_op;

// An argument that is no tensor. Choices go by name.
nb::object to_python(const harness::Argument& value, const harness::Parameter& parameter);

// A call's arguments by name, its tensors as views with __dlpack__. Throws Unsupported.
nb::dict export_arguments(const harness::Op& op, const harness::Binding& binding, bool is_on_gpu);

harness::Range addresses_of(const Tensor& tensor);
// Gives `data` the tensor's offset, in a storage that begins at or just below `lowest`.
void place(harness::TensorData& data, const Tensor& tensor, int64_t lowest);
// Its values, with its strides and alignment. Waits for its GPU.
harness::TensorData copy_of(const Tensor& tensor);

}  // namespace kvassay::python
