// The benchmarks that call Python: our kernels beside their peers, so that all are called alike,
// and a plug-in's kernels beside each other.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <list>

#include "bench/run/session.h"
#include "harness/declared/declared_op.h"
#include "ops/built_in.h"
#include "python/native/host_calls.h"
#ifdef KVASSAY_HAS_CUDA
#include "bench/gpu/large_call.h"
#endif

namespace kvassay::python {
namespace {

harness::Supports supports_of(nb::handle timed, std::string_view runs_on) {
  harness::Supports supports;
  for (const auto [key, declaration] : nb::dict(timed.attr("declarations"))) {
    const auto op = nb::cast<std::string>(key);
    supports[op] =
        harness::Support::parse(require_op(op), nb::cast<std::string>(declaration), runs_on);
    supports[op].far_offsets =
        harness::Support::Promise::kYes;  // Workloads are sparse only to be checked sooner.
  }
  return supports;
}

nb::object call(const nb::handle& function, const auto&... arguments) {
  try {
    return function(arguments...);
  } catch (nb::python_error& error) {
    const std::string text = nb::str(error.value()).c_str();
    if (error.matches(nb::module_::import_("kvassay").attr("Unsupported")))
      throw harness::Unsupported(text);
    throw harness::BackendFault(nb::type_name(error.type()).c_str() + (": " + text));
  }
}

// `timed` is a kvassay._bench.Timed.
template <class Base>
class PythonSubject : public Base {
 public:
  PythonSubject(nb::handle timed, std::string_view runs_on)
      : timed_(nb::borrow(timed)),
        name_(nb::cast<std::string>(timed.attr("name"))),
        supports_(supports_of(timed, runs_on)) {}

  std::string_view name() const override { return name_; }
  const harness::Supports& supports() const override { return supports_; }
  int64_t workspace_bytes(const harness::Op& /*op*/,
                          const harness::Layout& /*layout*/) const override {
    return 0;
  }

 protected:
  nb::handle timed() const { return timed_; }

 private:
  nb::object timed_;
  std::string name_;
  harness::Supports supports_;
};

class SubjectOnHost : public PythonSubject<bench::Subject> {
 public:
  explicit SubjectOnHost(nb::handle timed) : PythonSubject(timed, "host") {}

  std::string device() const override { return "the CPU"; }

  harness::Result run(const harness::Op& op, const harness::Image& image) override {
    const harness::Result result = call_kernel(timed(), op, image.binding(), /*is_on_gpu=*/false);
    bare_ = timed().attr("bare_call")(
        op.name(), export_for(timed(), op, image.binding(), /*is_on_gpu=*/false));
    return result;
  }

  std::vector<bench::Clock> take_clocks() override {
    return {{bench::kWall, [bare = std::exchange(bare_, {})] {
               return bench::wall_microseconds([&] { call(bare); });
             }}};
  }

 private:
  nb::object bare_;
};

#ifdef KVASSAY_HAS_CUDA
class SubjectOnGpu : public PythonSubject<bench::GpuSubject> {
 public:
  explicit SubjectOnGpu(nb::handle timed) : PythonSubject(timed, "cuda") {}

 private:
  Launch bind(const harness::Op& op, const harness::Binding& binding,
              cudaStream_t stream) override {
    const nb::object bound = call(nb::getattr(timed(), "bind"), op.name(),
                                  export_arguments(op, binding, /*is_on_gpu=*/true),
                                  reinterpret_cast<uintptr_t>(stream));
    return [checked = nb::object(bound[0]), plain = nb::object(bound[1])](bool is_checked) {
      call(is_checked ? checked : plain);
      return std::string_view();
    };
  }
};

// `peer` may be None. It is one of `attention_peers` too.
void run(nb::handle ours, nb::handle peer, const nb::list& attention_peers,
         const harness::ByName<std::string>& versions, const std::string& filter,
         const std::string& out) {
  bench::Session session{{.caller = "Python", .versions = versions}};
  auto own = std::make_unique<SubjectOnGpu>(ours);
  std::list<SubjectOnGpu> others;
  std::vector<bench::GpuSubject*> all{own.get()};
  for (const nb::handle timed : attention_peers) all.push_back(&others.emplace_back(timed));
  session.measure_large = [&](const bench::Workload& workload) {
    return measure_large(workload, all);
  };
  session.subjects.push_back(std::move(own));
  if (!peer.is_none())
    session.results.peer =
        session.subjects.emplace_back(std::make_unique<SubjectOnGpu>(peer))->name();
  describe_gpu(session.results);
  session.run(filter, out);
}
#endif

// Gives the names of the workloads. Each of `kernels` has one kernel, and all run in one place.
std::vector<std::string> declare_ops(const nb::list& kernels, const std::string& filter) {
  for (const nb::handle timed : kernels) {
    for (const auto [spec, reference] : nb::dict(timed.attr("references")))
      harness::register_declared_op(nb::cast<std::string>(spec), make_reference(reference));
  }
  std::vector<std::string> names;
  for (const bench::Workload& workload : bench::find_declared_workloads(filter))
    names.push_back(workload.name);
  return names;
}

void run_plugin(const std::string& plugin, const nb::list& kernels,
                const harness::ByName<std::string>& versions, const std::string& filter,
                const std::string& out) {
  bench::Session session{{.caller = "Python", .versions = versions, .plugin = plugin}};
  if (nb::cast<bool>(kernels[0].attr("is_on_gpu"))) {
#ifdef KVASSAY_HAS_CUDA
    for (const nb::handle timed : kernels)
      session.subjects.push_back(std::make_unique<SubjectOnGpu>(timed));
    describe_gpu(session.results);
#else
    throw std::runtime_error("this kvassay was built without CUDA, which timing on a GPU needs");
#endif
  } else {
    for (const nb::handle timed : kernels)
      session.subjects.push_back(std::make_unique<SubjectOnHost>(timed));
    session.results.ceilings = bench::measure_host_ceilings();
  }
  session.run(filter, out);
}

}  // namespace
}  // namespace kvassay::python

NB_MODULE(_bench_loop, module) {
  kvassay::ops::register_built_in_ops();
  module.def("declare_ops", kvassay::python::declare_ops);
  module.def("run_plugin", kvassay::python::run_plugin);
#ifdef KVASSAY_HAS_CUDA
  using nanobind::arg;
  module.def("run", kvassay::python::run, arg(), arg().none(), arg(), arg(), arg(), arg());
#endif
}
