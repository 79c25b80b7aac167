#pragma once

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

// The values of an In or an InOut. Floats are mostly standard normal, and otherwise like those on
// which real kernels go wrong: tiny, large, far from zero, tied, or with outliers.
TensorData draw_data(const TensorSpec& tensor, DType dtype, Integers shape, Draw& draw);

// Whether the values lie in the declared range, with its ends rounded to the tensor's dtype.
bool keeps_to_values(const TensorSpec& tensor, const TensorData& data);

// The declared range, or else all that the dtype holds.
std::pair<Number, Number> range_of(const TensorSpec& tensor, DType dtype);

}  // namespace kvassay::harness
