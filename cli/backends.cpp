#include "cli/backends.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "cli/crash_report.h"
#include "cli/exit_status.h"
#include "cli/text.h"

namespace kvassay::cli {
namespace {

std::filesystem::path worker_folder() {
  const char* chosen = std::getenv("KVASSAY_WORKER_DIR");
  if (chosen != nullptr && *chosen != '\0') return std::filesystem::absolute(chosen);
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

[[noreturn]] void unavailable(std::string_view backend, std::string_view why) {
  throw CannotRun(fmt::format("the {} backend is not available: {}", backend, why));
}

// Returns the worker's device.
std::string await_greeting(WorkerProcess& worker, std::string_view backend) {
  const Seconds patience(120);
  if (!worker.channel().is_readable_within(patience))
    unavailable(backend, "its worker does not answer");
  const std::optional<std::string> message = worker.channel().receive();
  if (!message) {
    const harness::Fault fault = describe_death(worker.finish(), worker.output());
    unavailable(backend, fmt::format("{}\n{}", fault.what, indented(fault.details, 2)));
  }
  const auto greeting = fuzz::decode<fuzz::Greeting>(*message);
  if (!greeting.is_available) unavailable(backend, greeting.description);
  return greeting.description;
}

Backend open_named(std::string_view name) {
  const std::filesystem::path program = worker_folder() / fmt::format("kvassay-worker-{}", name);
  if (access(program.c_str(), X_OK) != 0) {
    unavailable(name, fmt::format("there is no {}{}", program.string(),
                                  name == "cuda" ? ", which needs nvcc to build" : ""));
  }
  WorkerProcess worker(Words{program});
  Backend backend{std::string(name), await_greeting(worker, name), {program}};
  worker.finish();
  return backend;
}

}  // namespace

Backend open_backend(std::string_view name) {
  if (!name.empty()) return open_named(name);
  try {
    return open_named("cuda");
  } catch (const CannotRun& reason) {
    print(fmt::format("Using the emulator, as {}\n", reason.what()), stderr);
    return open_named("emulator");
  }
}

std::unique_ptr<WorkerProcess> start_worker(const Backend& backend, const fuzz::Job& job) {
  auto worker = std::make_unique<WorkerProcess>(backend.command, job.state_file);
  await_greeting(*worker, backend.name);
  worker->channel().send(encode(job));
  return worker;
}

int job_count(const Backend& backend, int requested) {
  if (requested > 0) return requested;
  cpu_set_t cores;
  if (backend.name == "cuda" || sched_getaffinity(0, sizeof(cores), &cores) != 0) return 1;
  constexpr int kMostByDefault = 16;  // A container may see far more cores than it has memory for.
  return std::min(CPU_COUNT(&cores), kMostByDefault);
}

}  // namespace kvassay::cli
