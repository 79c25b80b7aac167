// The benchmarks with a peer: Python plug-ins as the subjects, so that all are called alike.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <list>

#include "bench/gpu/large_call.h"
#include "bench/run/session.h"
#include "ops/built_in.h"
#include "python/native/values.h"

namespace kvassay::python {
namespace {

// `timed` is a kvassay._bench.Timed.
class PythonSubject : public bench::GpuSubject {
 public:
  explicit PythonSubject(nb::handle timed)
      : timed_(nb::borrow(timed)), name_(nb::cast<std::string>(timed.attr("name"))) {
    for (const auto [key, declaration] : nb::dict(timed.attr("declarations"))) {
      const auto op = nb::cast<std::string>(key);
      supports_[op] =
          harness::Support::parse(require_op(op), nb::cast<std::string>(declaration), "cuda");
      supports_[op].far_offsets = true;  // Workloads are sparse only to be checked sooner.
    }
  }

  std::string_view name() const override { return name_; }
  const harness::Supports& supports() const override { return supports_; }
  int64_t workspace_bytes(const harness::Op& /*op*/,
                          const harness::Layout& /*layout*/) const override {
    return 0;
  }

 private:
  static nb::object call(const nb::handle& function, const auto&... arguments) {
    try {
      return function(arguments...);
    } catch (nb::python_error& error) {
      const std::string text = nb::str(error.value()).c_str();
      if (error.matches(nb::module_::import_("kvassay").attr("Unsupported")))
        throw harness::Unsupported(text);
      throw harness::BackendFault(nb::type_name(error.type()).c_str() + (": " + text));
    }
  }

  Launch bind(const harness::Op& op, const harness::Binding& binding,
              cudaStream_t stream) override {
    const nb::object bound = call(nb::getattr(timed_, "bind"), op.name(),
                                  export_arguments(op, binding, /*is_on_gpu=*/true),
                                  reinterpret_cast<uintptr_t>(stream));
    return [checked = nb::object(bound[0]), plain = nb::object(bound[1])](bool is_checked) {
      call(is_checked ? checked : plain);
      return std::string_view();
    };
  }

  nb::object timed_;
  std::string name_;
  harness::Supports supports_;
};

// `peer` may be None. It is one of `attention_peers` too.
void run(nb::handle ours, nb::handle peer, const nb::list& attention_peers,
         const harness::ByName<std::string>& versions, const std::string& filter,
         const std::string& out) {
  bench::Session session{{.caller = "Python", .versions = versions}};
  auto own = std::make_unique<PythonSubject>(ours);
  std::list<PythonSubject> others;
  std::vector<bench::GpuSubject*> all{own.get()};
  for (const nb::handle timed : attention_peers) all.push_back(&others.emplace_back(timed));
  session.measure_large = [&](const bench::Workload& workload) {
    return measure_large(workload, all);
  };
  session.subjects.push_back(std::move(own));
  if (!peer.is_none())
    session.results.peer =
        session.subjects.emplace_back(std::make_unique<PythonSubject>(peer))->name();
  describe_gpu(session.results);
  session.run(filter, out);
}

}  // namespace
}  // namespace kvassay::python

NB_MODULE(_bench_loop, module) {
  using nanobind::arg;
  kvassay::ops::register_built_in_ops();
  module.def("run", kvassay::python::run, arg(), arg().none(), arg(), arg(), arg(), arg());
}
