// The PTX machine, as kvassay._ptx.triton_driver needs it.
#pragma once

#include "python/native/values.h"

namespace kvassay::python {

void add_ptx_machine(nb::module_& module);

}  // namespace kvassay::python
