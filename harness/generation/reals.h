// Float tensors for the generators.
#pragma once

#include <algorithm>
#include <utility>

#include "core/real.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

DType draw_float_dtype(Draw& draw);  // float16, bfloat16 or float32
double largest_real(DType dtype);
double draw_non_finite(Draw& draw);
double about_normal(Draw& draw);  // Mean 0 and variance 1, with a full significand.

// `value_at` takes a row-major index. Its result is clamped to the dtype's finite range.
TensorData real_tensor(DType dtype, Integers shape, const auto& value_at) {
  TensorData tensor = TensorData::filled(dtype, std::move(shape));
  const double largest = largest_real(dtype);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    store_real(dtype, tensor.at(i), std::clamp<double>(value_at(i), -largest, largest));
  }
  return tensor;
}

// Draws values for an op to average. They are mostly normal, but may also be of one sign, equal,
// tiny, or as large as the dtype allows.
TensorData draw_values(DType dtype, Integers shape, Draw& draw);

}  // namespace kvassay::harness
