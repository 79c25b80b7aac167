
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "harness/specs/parameter.h"
#include "harness/specs/support.h"
#include "ops/built_in.h"
#include "python/native/errors.h"
#include "python/native/module.h"

namespace kvassay::python {
namespace {

nb::object default_of(const harness::Parameter& parameter) {
  using Type = harness::Parameter::Type;
  if (parameter.type == Type::kList) return nb::tuple();
  if (parameter.type == Type::kFlag) return nb::cast(false);
  const bool is_number = parameter.type == Type::kInteger || parameter.type == Type::kChoice;
  return is_number && !parameter.is_nullable ? to_python(parameter.if_absent, parameter)
                                             : nb::none();
}

nb::list describe_parameters(const std::vector<harness::Parameter>& parameters) {
  constexpr std::array kTypes{"tensor", "integer", "flag", "real", "integers", "choice", "list"};
  nb::list result;
  for (const harness::Parameter& parameter : parameters) {
    nb::dict entry;
    entry["name"] = parameter.name;
    entry["type"] = kTypes.at(static_cast<size_t>(parameter.type));
    entry["is_optional"] = parameter.traits.has_default;
    entry["is_output"] = parameter.traits.is_output;
    entry["is_result"] = parameter.traits.is_result;
    entry["is_implied"] = parameter.traits.is_implied;
    entry["is_on_host"] = parameter.traits.is_on_host;
    entry["default"] = default_of(parameter);
    entry["choices"] = parameter.choices;
    entry["members"] = describe_parameters(parameter.members);
    result.append(entry);
  }
  return result;
}

}  // namespace

}  // namespace kvassay::python

NB_MODULE(_native, module) {
  using namespace kvassay;
  using namespace kvassay::python;
  ops::register_built_in_ops();
  nb::register_exception_translator(translate_errors);
  module.attr("version") = KVASSAY_VERSION;
  module.def("op_names", harness::op_names);
  module.def("parameters",
             [](std::string_view op) { return describe_parameters(op_from(op).parameters()); });
  module.def("size_names", [](std::string_view op) { return harness::size_names(op_from(op)); });
  module.def("returned", [](std::string_view op) { return op_from(op).returned(); });
  module.def("check_support", [](std::string_view op, std::string_view json) {
    harness::Support::parse(op_from(op), json, "");
  });
  define_calls(module);
  define_cases(module);
  define_offloader(module);
}
