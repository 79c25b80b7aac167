#pragma once

#include "harness/specs/support.h"
#include "python/native/values.h"

namespace kvassay::python {

// All that a reproducer needs to know of a call. None if no script could make it.
nb::object describe_call(const harness::Case& given, const harness::Support& support);

}  // namespace kvassay::python
