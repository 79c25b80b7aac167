// Works out the sizes of a declared op's call from its shapes, and its shapes from its sizes.
#pragma once

#include <functional>
#include <string>

#include "harness/declared/spec.h"

namespace kvassay::harness {

// Each size is taken from the first argument that determines it. A size that an invalid call does
// not determine is left out.
Sizes sizes_of_call(const Spec& spec, const Case& call);

// Computes each size that has a formula. One that cannot be computed becomes -1.
void apply_formulas(const Spec& spec, Sizes& sizes);
// The least value of `size` at which `formula` reaches `target`. The formula must be increasing.
int64_t least_reaching(const std::function<int64_t(int64_t)>& formula, int64_t target);

Integers shape_of(const TensorSpec& tensor, const Sizes& sizes);  // An unknown size counts as 0.
DType dtype_in(const Spec& spec, const TensorSpec& tensor, const Case& call);

}  // namespace kvassay::harness
