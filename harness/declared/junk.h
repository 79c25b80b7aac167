// What no request of a paged call uses: the cells of a page table past a request's length, and the
// slots of a cache that no cell in use names. No result may depend on what they hold.
#pragma once

#include "harness/declared/spec.h"

namespace kvassay::harness {

// For each tensor that has unused elements, whether each of its elements is one. The call's lengths
// and page tables must be valid.
ByName<std::vector<bool>> unused_elements(const Spec& spec, const Sizes& sizes, const Case& call);

void fill_unused(TensorData& tensor, const std::vector<bool>& is_unused, Number value);

}  // namespace kvassay::harness
