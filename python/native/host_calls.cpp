#include "python/native/host_calls.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "harness/backends/kernel_call.h"
#include "harness/specs/reference_failure.h"
#include "python/native/live_call.h"

namespace kvassay::python {
namespace {

using harness::Unsupported;

class PythonReference : public harness::UserReference {
 public:
  explicit PythonReference(nb::handle reference) : reference_(nb::borrow(reference)) {}

  void compute(harness::Case& call) const override {
    const harness::ReferenceCall running(call);
    const nb::object failure = reference_.attr("compute")(export_values(call));
    if (!failure.is_none())
      throw harness::ReferenceFailure(nb::cast<std::string>(failure[0]),
                                      nb::cast<bool>(failure[1]));
  }

  std::optional<std::string> judge(std::string_view result,
                                   const harness::Case& call) const override {
    const harness::ReferenceCall running(call);
    return nb::cast<std::optional<std::string>>(
        reference_.attr("judge")(result, export_values(call)));
  }

 private:
  nb::object reference_;
};

harness::Result result_of(const nb::tuple& outcome) {
  const auto text = [&](size_t index) { return nb::cast<std::string>(outcome[index]); };
  if (text(0) == "unsupported") throw Unsupported("the kernel does not take it: " + text(1));
  if (text(0) == "raised") return {.raised = harness::Raised{text(1), text(2), text(3)}};
  if (text(0) == "malformed") return {.malformed = harness::Fault{text(1), text(2)}};
  harness::Result result;
  TensorImporter importer(/*only_reads=*/true);
  for (const auto [key, value] : nb::dict(outcome[1])) {
    const auto name = nb::cast<std::string>(key);
    result.returned[name] = copy_of(importer.import(name, value, {}));
  }
  return result;
}

}  // namespace

std::unique_ptr<const harness::UserReference> make_reference(nb::handle reference) {
  return std::make_unique<PythonReference>(reference);
}

nb::dict export_for(nb::handle host, const harness::Op& op, const harness::Binding& binding,
                    bool is_on_gpu) {
  return export_arguments(op, binding, is_on_gpu,
                          nb::cast<bool>(host.attr("takes_numpy")(op.name())));
}

harness::Result call_kernel(nb::handle host, const harness::Op& op, const harness::Binding& binding,
                            bool is_on_gpu, void* stream) {
  return result_of(nb::tuple(host.attr("call")(op.name(), export_for(host, op, binding, is_on_gpu),
                                               reinterpret_cast<uintptr_t>(stream))));
}

}  // namespace kvassay::python
