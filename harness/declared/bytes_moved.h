// Counts the fewest bytes that a kernel must read and write for a call, which gives a benchmark its
// floor.
#pragma once

#include <cstdint>

#include "harness/declared/spec.h"
#include "harness/declared/user_reference.h"

namespace kvassay::harness {

// The call must be valid and contiguous. In a tensor that indices point into, only the indexed
// slices count. Given a reference, an InOut also counts only where the reference changes it, unless
// the results depend on its other elements.
int64_t bytes_moved(const Spec& spec, const Case& call, const UserReference* reference = nullptr);

}  // namespace kvassay::harness
