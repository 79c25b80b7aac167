// The project's exceptions, as Python's.
#pragma once

#include <exception>

namespace kvassay::python {

// For nb::register_exception_translator.
void translate_errors(const std::exception_ptr& thrown, void* /*unused*/);

}  // namespace kvassay::python
