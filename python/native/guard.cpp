// The guard, from Python. kvassay/guard.py has its signatures and defaults.
#include "guard/guard.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <bit>
#include <exception>
#include <utility>

#include "python/native/errors.h"
#include "python/native/live_call.h"

namespace kvassay::python {
namespace {

// One call's tensors.
class Arguments {
 public:
  Tensor operator()(std::string_view name, nb::handle object, const Traits& traits = {}) {
    return importer_.import(name, object, traits);
  }
  std::optional<Tensor> maybe(std::string_view name, nb::handle object) {
    return object.is_none() ? std::nullopt : std::optional((*this)(name, object));
  }
  cudaStream_t stream() const {
    return static_cast<cudaStream_t>(importer_.current_stream().value_or(nullptr));
  }

 private:
  TensorImporter importer_{/*only_reads=*/true};
};

int64_t integer(nb::handle holder, const char* name) { return to_integer(name, holder.attr(name)); }
bool flag(nb::handle holder, const char* name) {
  return static_cast<bool>(nb::bool_(holder.attr(name)));
}

std::vector<RealKvSource> layers_of(nb::handle group, const char* name, Arguments& tensors) {
  std::vector<RealKvSource> layers;
  for (const nb::handle layer : group.attr(name)) {
    const bool is_source = nb::hasattr(layer, "num_bytes_per_token");
    const Tensor tensor =
        tensors(name, is_source ? nb::object(layer.attr("tensor")) : nb::borrow(layer),
                {.is_read_as_bytes = true});
    layers.push_back(is_source ? RealKvSource{tensor, integer(layer, "page_size"),
                                              integer(layer, "num_bytes_per_token"),
                                              integer(layer, "read_bytes")}
                               : RealKvSource{tensor, integer(group, "page_size")});
  }
  return layers;
}

// Python runs signal handlers inside the log function, whose exceptions the guard swallows. So a
// KeyboardInterrupt or a SystemExit is kept here until the guard's call is over.
class Interruption {
 public:
  void keep_from(const auto& work) {
    try {
      work();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) kept_ = std::current_exception();
      throw;
    }
  }
  void pass_on() {
    if (kept_) std::rethrow_exception(std::exchange(kept_, nullptr));
  }

 private:
  std::exception_ptr kept_;
};

GuardConfig config_of(nb::handle settings, Arguments& tensors, Interruption& interruption) {
  GuardConfig config{.mode = static_cast<GuardMode>(integer(settings, "mode")),
                     .req_to_token = tensors("req_to_token", settings.attr("req_to_token")),
                     .write_req_capacity = integer(settings, "write_req_capacity"),
                     .write_entry_capacity = integer(settings, "write_entry_capacity"),
                     .check_positions = flag(settings, "check_positions"),
                     .same_step_verdict = flag(settings, "same_step_verdict"),
                     .ring_capacity = integer(settings, "ring_capacity"),
                     .health_period = integer(settings, "health_period"),
                     .stats_period = integer(settings, "stats_period"),
                     .log = [log = nb::object(settings.attr("log")), &interruption](
                                GuardLogLevel level, std::string_view text) {
                       const nb::gil_scoped_acquire held;
                       interruption.keep_from([&] { log(level == GuardLogLevel::kWarning, text); });
                     }};
  if (!settings.attr("real_kv_hash_mode").is_none())
    config.real_kv_hash_mode = static_cast<RealKvHashMode>(integer(settings, "real_kv_hash_mode"));
  if (!settings.attr("check_tokens").is_none())
    config.check_tokens = flag(settings, "check_tokens");
  for (const nb::handle layer : settings.attr("hashed_layers"))
    config.hashed_layers.push_back(to_integer("hashed_layers", layer));
  for (const nb::handle group : settings.attr("groups")) {
    config.groups.push_back(
        {integer(group, "slots"), layers_of(group, "k_layers", tensors),
         layers_of(group, "v_layers", tensors), integer(group, "window"),
         tensors.maybe("full_to_swa_index_mapping", group.attr("full_to_swa_index_mapping")),
         integer(group, "token_offset")});
  }
  return config;
}

struct PythonGuard {
  explicit PythonGuard(nb::handle given)
      : settings(nb::borrow(given)), guard(config_of(given, fixed, interruption)) {
    interruption.pass_on();
  }

  void before_forward(nb::handle rows, nb::handle ids, nb::handle positions, nb::handle slots,
                      nb::handle prefixes, nb::handle extends, nb::handle expected_ids,
                      nb::handle expected_positions) {
    Arguments of;
    guard.before_forward(
        {of("req_pool_indices", rows), of("input_ids", ids), of("positions", positions),
         of("out_cache_loc", slots), of.maybe("prefix_lens", prefixes),
         of.maybe("extend_seq_lens", extends), of.maybe("expected_input_tokens", expected_ids),
         of.maybe("expected_input_positions", expected_positions)},
        fixed.stream());
  }

  void after_forward() { guard.after_forward(fixed.stream()); }

  void record_tokens(nb::handle rows, nb::handle starts, nb::handle tokens, nb::handle lens) {
    Arguments of;
    guard.record_tokens({of("req_pool_indices", rows), of("start_lens", starts),
                         of("tokens", tokens), of.maybe("lens", lens)},
                        fixed.stream());
  }

  void sweep(nb::handle slots, nb::handle positions, nb::handle previous, bool ends_pass) {
    Arguments of;
    guard.sweep({of("slots", slots), of("positions", positions), of("previous_slots", previous)},
                fixed.stream(), ends_pass);
  }

  void poll(nb::handle given_steps) {
    const int64_t steps = to_integer("steps", given_steps);
    cudaStream_t stream = fixed.stream();
    const nb::gil_scoped_release released;
    guard.poll(stream, steps);
  }

  void flush() {
    cudaStream_t stream = fixed.stream();
    const nb::gil_scoped_release released;
    guard.flush(stream);
  }

  void close() {
    cudaStream_t stream = fixed.stream();
    const auto let_go_of_tensors = [&] {
      if (guard.memory() != nullptr) return;  // The call was refused.
      settings = nb::none();
      fixed = Arguments();
    };
    try {
      const nb::gil_scoped_release released;
      guard.close(stream);
    } catch (const GuardAlarm&) {
      let_go_of_tensors();
      throw;
    }
    let_go_of_tensors();
  }

  std::vector<int64_t> stats() const {
    const GuardStats s = guard.stats();
    return {s.steps,   s.protected_tokens, s.violations,   s.repeats,
            s.dropped, s.sweep_passes,     s.failed_calls, s.device_bytes};
  }

  nb::object settings;  // These two keep the guard's tensors alive.
  Arguments fixed;
  Interruption interruption;
  Guard guard;
};

template <class... Given>
auto interruptible(void (PythonGuard::*call)(Given...)) {
  return [call](PythonGuard& self, Given... given) {
    (self.*call)(given...);
    self.interruption.pass_on();
  };
}

nb::list canary_buffers(const PythonGuard& self, size_t group) {
  // The views own the memory with the guard, so that they stay valid when it is closed.
  using Memory = std::shared_ptr<const void>;
  const nb::capsule owner(new Memory(self.guard.memory()),
                          [](void* memory) noexcept { delete static_cast<Memory*>(memory); });
  nb::list views;
  for (const Tensor& buffer : self.guard.canary_buffers(group)) {
    const std::array shape{static_cast<size_t>(buffer.shape[0]),
                           static_cast<size_t>(buffer.shape[1])};
    views.append(nb::ndarray<nb::array_api>(buffer.data, shape.size(), shape.data(), owner, nullptr,
                                            nb::dtype<uint8_t>(), nb::device::cuda::value,
                                            buffer.device.index)
                     .cast(nb::rv_policy::reference));
  }
  return views;
}

void translate_alarm(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const GuardAlarm& alarm) {
    using Row = std::array<int64_t, sizeof(GuardViolation) / sizeof(int64_t)>;
    nb::list rows;
    for (const GuardViolation& violation : alarm.violations()) {
      const auto row = std::bit_cast<Row>(violation);
      rows.append(std::vector(row.begin(), row.end()));
    }
    const nb::object error =
        nb::module_::import_("kvassay.guard").attr("_alarm")(alarm.what(), rows);
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
}

}  // namespace
}  // namespace kvassay::python

NB_MODULE(_guard, module) {  // NOLINT(performance-unnecessary-value-param): the macro declares it.
  using namespace kvassay::python;
  module.doc() = "Internal. Use kvassay.guard.";
  const auto any = nb::arg().none();
  // Its tensors can tie a guard into a cycle that Python cannot see, and so keep it past the exit.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_errors);
  nb::register_exception_translator(translate_alarm);
  nb::class_<PythonGuard>(module, "Guard")
      .def(nb::init<nb::handle>())
      .def("before_forward", interruptible(&PythonGuard::before_forward), any, any, any, any, any,
           any, any, any)
      .def("after_forward", interruptible(&PythonGuard::after_forward))
      .def("record_tokens", interruptible(&PythonGuard::record_tokens), any, any, any, any)
      .def("sweep", interruptible(&PythonGuard::sweep), any, any, any, nb::arg())
      .def("poll", interruptible(&PythonGuard::poll), any)
      .def("flush", interruptible(&PythonGuard::flush))
      .def("close", interruptible(&PythonGuard::close))
      .def("stats", &PythonGuard::stats)
      .def("canary_buffers", canary_buffers);
}
