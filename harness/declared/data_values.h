#pragma once

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

// Draws the values of an In or an InOut tensor. Floats are mostly standard normal, and otherwise of
// the kinds on which real kernels go wrong: tiny, large, far from zero, tied, or with outliers.
TensorData draw_data(const TensorSpec& tensor, DType dtype, Integers shape, Draw& draw);

// Whether the values lie in the declared range, with its ends rounded to the tensor's dtype.
bool keeps_to_values(const TensorSpec& tensor, const TensorData& data);

// Returns the tensor's declared range of values, or else the dtype's whole finite range.
std::pair<Number, Number> range_of(const TensorSpec& tensor, DType dtype);

}  // namespace kvassay::harness
