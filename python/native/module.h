// The parts of kvassay._native.
#pragma once

#include "python/native/live_call.h"

namespace kvassay::python {

void define_calls(nb::module_& module);
void define_cases(nb::module_& module);
void define_offloader(nb::module_& module);

}  // namespace kvassay::python
