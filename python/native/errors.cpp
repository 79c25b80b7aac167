#include "python/native/errors.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "core/named_call.h"
#include "python/native/values.h"
#include "support/file_error.h"

namespace kvassay::python {

void translate_errors(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type =
        nb::module_::import_("builtins").attr(std::string(kind_name(error.kind())).c_str());
    const nb::object exception = type(error.what());
    exception.attr("rule") = error.rule();
    PyErr_SetObject(type.ptr(), exception.ptr());
  } catch (const WrongCall& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const support::FileError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

}  // namespace kvassay::python
