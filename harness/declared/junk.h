// Finds the *junk* of a paged call, which is the data that no request uses: the cells of a page
// table past a request's length, and the cache slots that no used cell points to. No result may
// depend on junk.
#pragma once

#include "harness/declared/spec.h"

namespace kvassay::harness {

// For each tensor that has unused elements, returns a mask that is true at those elements. The
// call's lengths and page tables must be valid.
ByName<std::vector<bool>> unused_elements(const Spec& spec, const Sizes& sizes, const Case& call);

void fill_unused(TensorData& tensor, const std::vector<bool>& is_unused, Number value);

}  // namespace kvassay::harness
