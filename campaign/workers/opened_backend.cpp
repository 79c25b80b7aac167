#include "campaign/workers/opened_backend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <cstdlib>
#include <filesystem>

#include "campaign/installation.h"
#include "campaign/workers/crash_report.h"
#include "campaign/workers/fork_server.h"
#include "campaign/workers/worker_process.h"
#include "harness/backends/gpu_presence.h"
#include "harness/declared/declared_op.h"
#include "support/file_error.h"
#include "support/ptx_arch.h"
#include "support/text.h"
#include "support/text_file.h"
#include "support/threads.h"

namespace kvassay::campaign {
namespace {

constexpr std::string_view kPythonWorker = "kvassay._worker";
constexpr std::string_view kBuiltInPtxWorker = "ptx-built-in";
// A container may see far more cores than it has memory for.
constexpr int kMostJobsByDefault = 16;

template <class Error = support::CannotRun>
[[noreturn]] void unavailable(std::string_view backend, std::string_view why) {
  throw Error(backend.starts_with("plugin ")
                  ? fmt::format("cannot load the {}: {}", backend, why)
                  : fmt::format("the {} backend is not available: {}", backend, why));
}

fuzz::Greeting read_greeting(const std::string& message, std::string_view backend) {
  try {
    return fuzz::decode<fuzz::Greeting>(message);
  } catch (const std::exception&) {
    unavailable(backend,
                "its worker is from another version of kvassay; install the command and the Python "
                "package from the same source");
  }
}

fuzz::Greeting await_greeting(WorkerProcess& worker, std::string_view backend) {
  try {
    while (!worker.has_started_within(support::Seconds(0.02))) {
    }
  } catch (const support::CannotRun& reason) {
    unavailable(backend, reason.what());
  }
  const std::optional<std::string> message = worker.channel().receive();
  if (!message) {
    const int status = worker.finish();
    const harness::Fault fault = describe_death(status, worker.output());
    unavailable(backend, fmt::format("{}\n{}", fault.what, support::indented(fault.details, 2)));
  }
  fuzz::Greeting greeting = read_greeting(*message, backend);
  if (greeting.has_no_gpu) unavailable<NoGpu>(backend, greeting.description);
  if (!greeting.is_available) unavailable(backend, greeting.description);
  return greeting;
}

Launcher worker_launcher(std::string_view name) {
  const std::filesystem::path program = worker_program(name);
  std::error_code error;
  if (std::filesystem::exists(program, error) || error) return {{program}};
  const std::string why = "there is no " + program.string();
  if (!harness::abilities_of(name).is_gpu) unavailable(name, why);
  const std::optional<std::string> cause = why_built_without_cuda();
  if (!cause) unavailable<NoGpu>(name, why);
  // A GPU that this build cannot test is no reason to fall back to the emulator.
  const std::string lack = "this kvassay was built without CUDA, because " + *cause;
  const std::optional<std::string> sign =
      harness::find_sign_of_gpu(std::getenv("CUDA_VISIBLE_DEVICES"), /*has_driver=*/false);
  if (sign) unavailable(name, fmt::format("{}, but {}", *sign, lack));
  unavailable<NoGpu>(name, lack);
}

OpenedBackend open(const std::string& label, std::string flags, Launcher launcher,
                   const BackendChoice& choice) {
  if (!choice.gpu.empty()) launcher.environment["CUDA_VISIBLE_DEVICES"] = choice.gpu;
  if (!choice.ptx_arch.empty()) {
    launcher.environment[support::kPtxArchVariable] = choice.ptx_arch;
    flags += " --ptx-arch " + choice.ptx_arch;
  }
  if (choice.worker_memory > 0) {
    launcher.worker_memory = choice.worker_memory;
    flags += fmt::format(" --worker-memory {}", choice.worker_memory);
  }
  WorkerProcess worker(launcher);
  const fuzz::Greeting greeting = await_greeting(worker, label);
  worker.finish();
  if (choice.worker_memory == 0 && harness::abilities_of(greeting.runs_on).is_gpu)
    launcher.worker_memory = kDefaultGpuWorkerMemory;
  if (!greeting.slow_imports.empty()) {
    Launcher server = launcher;
    server.command = python_command("kvassay._fork_server");
    std::ranges::copy(greeting.slow_imports, std::back_inserter(server.command));
    server.command.push_back(launcher.command.back());
    launcher.server = std::make_shared<ForkServer>(server);
  }
  OpenedBackend backend{
      greeting.name,         greeting.description,    greeting.runs_on, flags, launcher, {},
      greeting.visible_gpus, greeting.spare_gpu_bytes};
  for (const std::string& spec : greeting.specs) harness::register_declared_op(spec, nullptr);
  for (const auto& [op, declaration] : greeting.declarations)
    backend.supports[op] =
        harness::Support::parse(*harness::find_op(op), declaration, backend.runs_on);
  return backend;
}

// On the PTX machine the built-in kernels have a separate worker, since only nvcc can build it.
Launcher built_in_ptx_launcher() {
  if (const std::optional<std::string> cause = why_built_without_cuda()) {
    unavailable(harness::kPtxBackend,
                "without --plugin it runs kvassay's own kernels as nvcc has compiled them, and "
                "this kvassay was built without CUDA, because " +
                    *cause);
  }
  return worker_launcher(kBuiltInPtxWorker);
}

OpenedBackend open_named(const std::string& name, const BackendChoice& choice) {
  const bool is_for_ptx = harness::abilities_of(name).interprets_ptx;
  return open(name, "--backend " + name,
              is_for_ptx ? built_in_ptx_launcher() : worker_launcher(name), choice);
}

Launcher plugin_launcher(const std::string& plugin, bool is_for_ptx) {
  const std::filesystem::path path = std::filesystem::absolute(plugin);
  const std::string suffix = path.extension();
  if (suffix == ".c" || suffix == ".cc" || suffix == ".cpp" || suffix == ".cu")
    unavailable("plugin " + plugin,
                "it is a source file; compile it into a library with `kvassay build`");
  std::string bytes;
  try {
    std::error_code ignored;
    if (suffix == ".so" || std::filesystem::is_regular_file(path, ignored))
      bytes = support::read_file(path);
  } catch (const support::FileError& error) {
    unavailable("plugin " + plugin, error.what());
  }
  if (suffix == ".so" || bytes.starts_with("\177ELF")) {
    // Only the emulator's worker has the sanitizers' runtime.
    const bool is_sanitized = bytes.find("__asan_init") != std::string::npos;
    Launcher launcher = worker_launcher(
        is_for_ptx     ? harness::kPtxBackend
        : is_sanitized ? harness::backends_with(&harness::BackendAbilities::is_sanitized).front()
                       : harness::kReferenceBackend);
    launcher.command.push_back(path);
    return launcher;
  }
  support::Words command = python_command(kPythonWorker);
  command.push_back(plugin);
  Launcher launcher{.command = command, .environment = python_environment()};
  launcher.environment["KVASSAY_ON_PTX"] = is_for_ptx ? "1" : "";
  // There is a worker for each core, so NumPy's threads would only take time from the others.
  constexpr const char* kBlasThreads = "OPENBLAS_NUM_THREADS";
  if (std::getenv(kBlasThreads) == nullptr) launcher.environment[kBlasThreads] = "1";
  return launcher;
}

OpenedBackend open_plugin(const BackendChoice& choice, const std::string& backend) {
  const std::string label = "plugin " + choice.plugin;
  const std::string flags = fmt::format("--plugin {}{}{}", support::shell_quoted(choice.plugin),
                                        backend.empty() ? "" : " --backend ", backend);
  const bool is_for_ptx = harness::abilities_of(backend).interprets_ptx;
  OpenedBackend opened = open(label, flags, plugin_launcher(choice.plugin, is_for_ptx), choice);
  if (!backend.empty() && !is_for_ptx && opened.runs_on != backend)
    unavailable(label,
                fmt::format("it runs on {}, and not on the {} backend", opened.device, backend));
  return opened;
}

OpenedBackend open_plugin_or_emulate(const BackendChoice& choice) {
  try {
    return open_plugin(choice, choice.name);
  } catch (const NoGpu& reason) {
    const harness::BackendAbilities named = harness::abilities_of(choice.name);
    if (!choice.name.empty() && !named.is_gpu && !named.interprets_ptx) {
      unavailable("plugin " + choice.plugin,
                  fmt::format("its kernels are for a GPU, and do not run on the {} backend. To run "
                              "them without a GPU, pass --backend {}",
                              choice.name, harness::kPtxBackend));
    }
    if (!choice.name.empty() || !choice.may_emulate_plugin) throw;
    try {
      OpenedBackend emulated = open_plugin(choice, harness::kPtxBackend);
      support::print("Using the PTX machine, as there is no GPU\n", stderr);
      return emulated;
    } catch (const support::CannotRun& obstacle) {
      throw NoGpu(fmt::format("{}\nWithout a GPU: {}", reason.what(), obstacle.what()));
    }
  }
}

}  // namespace

bool OpenedBackend::is_python_plugin() const {
  return std::ranges::count(launcher.command, kPythonWorker) > 0;
}

bool OpenedBackend::is_held_to(const harness::Op& op, std::string_view rule) const {
  const auto support = supports.find(op.name());
  return support == supports.end() ||
         support->second.errors_of(rule) != harness::Support::Errors::kSkip;
}

OpenedBackend open_backend(const BackendChoice& choice) {
  if (!choice.plugin.empty()) return open_plugin_or_emulate(choice);
  if (!choice.name.empty()) return open_named(choice.name, choice);
  try {
    return open_named(harness::kGpuBackend, choice);
  } catch (const NoGpu& reason) {
    support::print(fmt::format("Using the emulator, as {}\n", reason.what()), stderr);
    return open_named(harness::kBackendWithoutGpu, choice);
  } catch (const support::CannotRun& reason) {
    throw support::CannotRun(
        fmt::format("{}\nTo test without the GPU, pass --backend emulator.", reason.what()));
  }
}

void require_gpu(const OpenedBackend& backend) {
  if (backend.abilities().is_gpu) return;
  throw support::CannotRun(fmt::format("a GPU is required, but the kernels would run on {} ({})",
                                       backend.name, backend.device));
}

std::vector<const harness::Op*> select_ops(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (harness::find_op(name) != nullptr) continue;
    throw support::CannotRun(fmt::format("--op: there is no op called {}; the ops are {}", name,
                                         fmt::join(harness::op_names(), ", ")));
  }
  std::vector<const harness::Op*> ops;
  for (const harness::Op* op : harness::all_ops()) {
    if (names.empty() || std::ranges::count(names, op->name()) > 0) ops.push_back(op);
  }
  return ops;
}

std::vector<const harness::Op*> ops_to_test(const std::vector<std::string>& names,
                                            const OpenedBackend& backend) {
  std::vector<const harness::Op*> ops = select_ops(names);
  if (!backend.is_plugin()) return ops;
  for (const std::string& op : names) {
    if (!backend.supports.contains(op))
      throw support::CannotRun(fmt::format("the {} has no kernel for {}", backend.name, op));
  }
  std::erase_if(ops, [&](const harness::Op* op) { return !backend.supports.contains(op->name()); });
  return ops;
}

void give_job(WorkerProcess& worker, const OpenedBackend& backend, const fuzz::Job& job) {
  try {
    await_greeting(worker, backend.name);
  } catch (const NoGpu& reason) {
    throw support::CannotRun(fmt::format("the GPU was lost during the run: {}", reason.what()));
  }
  worker.send_job(job);
}

int job_count(const OpenedBackend& backend, int requested) {
  if (requested > 0) return requested;
  if (backend.abilities().is_gpu) return 1;
  return std::min(support::usable_cores(), kMostJobsByDefault);
}

int fuzzers_on_gpu(const OpenedBackend& backend, int64_t gpus, int most_in_all) {
  constexpr int64_t kHostBytes = int64_t{4} << 30;  // Of a worker and its compiler.
  // A worker of small calls takes about a quarter of this, and the rest is left for large calls.
  constexpr int64_t kGpuBytes = int64_t{5} << 30;
  if (!backend.is_python_plugin()) return 1;
  const int on_host = most_in_all > 0 ? most_in_all : support::affordable_workers(kHostBytes);
  const int64_t count = std::min(on_host / gpus, backend.spare_gpu_bytes / kGpuBytes);
  return static_cast<int>(std::clamp<int64_t>(count, 1, kMostJobsByDefault));
}

}  // namespace kvassay::campaign
