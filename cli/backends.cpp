#include "cli/backends.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>

#include <filesystem>

#include "cli/crash_report.h"
#include "cli/exit_status.h"
#include "cli/fork_server.h"
#include "cli/installation.h"
#include "cli/text.h"
#include "harness/cases/file_error.h"
#include "harness/cases/text_file.h"

namespace kvassay::cli {
namespace {

[[noreturn]] void unavailable(std::string_view backend, std::string_view why) {
  throw CannotRun(backend.starts_with("plugin ")
                      ? fmt::format("cannot load the {}: {}", backend, why)
                      : fmt::format("the {} backend is not available: {}", backend, why));
}

fuzz::Greeting await_greeting(WorkerProcess& worker, std::string_view backend) {
  if (!worker.channel().is_readable_within(kStartUpTime))
    unavailable(backend, "its worker does not answer");
  const std::optional<std::string> message = worker.channel().receive();
  if (!message) {
    const int status = worker.finish();
    const harness::Fault fault = describe_death(status, worker.output());
    unavailable(backend, fmt::format("{}\n{}", fault.what, indented(fault.details, 2)));
  }
  auto greeting = fuzz::decode<fuzz::Greeting>(*message);
  if (!greeting.is_available) unavailable(backend, greeting.description);
  return greeting;
}

std::string require_worker(std::string_view name) {
  const std::filesystem::path program = worker_program(name);
  if (access(program.c_str(), X_OK) != 0) {
    unavailable(name, fmt::format("there is no {}{}", program.string(),
                                  name == "cuda" ? ", which needs nvcc to build" : ""));
  }
  return program;
}

Backend open(const std::string& label, const std::string& flags, const Words& command) {
  WorkerProcess worker({command});
  const fuzz::Greeting greeting = await_greeting(worker, label);
  worker.finish();
  Backend backend{greeting.name, greeting.description, greeting.runs_on, flags, {command}, {}};
  if (!greeting.slow_import.empty()) {
    Words server = python_command("kvassay._fork_server");
    server.insert(server.end(), {greeting.slow_import, command.back()});
    backend.launcher.server = std::make_shared<ForkServer>(server);
  }
  for (const auto& [op, declaration] : greeting.declarations)
    backend.supports[op] =
        harness::Support::parse(*harness::find_op(op), declaration, backend.runs_on);
  return backend;
}

Backend open_named(const std::string& name) {
  return open(name, "--backend " + name, {require_worker(name)});
}

Words plugin_command(const std::string& plugin) {
  const std::filesystem::path path = std::filesystem::absolute(plugin);
  const std::string suffix = path.extension();
  if (suffix == ".c" || suffix == ".cc" || suffix == ".cpp" || suffix == ".cu")
    unavailable("plugin " + plugin, "it is source, which `kvassay build` makes a library of");
  std::string bytes;
  try {
    std::error_code ignored;
    if (suffix == ".so" || std::filesystem::is_regular_file(path, ignored))
      bytes = harness::read_file(path);
  } catch (const harness::FileError& error) {
    unavailable("plugin " + plugin, error.what());
  }
  if (suffix == ".so" || bytes.starts_with("\177ELF")) {
    // Only the emulator's worker has the sanitizers' runtime.
    const bool is_sanitized = bytes.find("__asan_init") != std::string::npos;
    return {require_worker(is_sanitized ? "emulator" : "reference"), path};
  }
  Words command = python_command("kvassay._worker");
  command.push_back(plugin);
  return command;
}

}  // namespace

Backend open_backend(const BackendChoice& choice) {
  if (!choice.plugin.empty()) {
    return open("plugin " + choice.plugin, "--plugin " + shell_quoted(choice.plugin),
                plugin_command(choice.plugin));
  }
  if (!choice.name.empty()) return open_named(choice.name);
  try {
    return open_named("cuda");
  } catch (const CannotRun& reason) {
    print(fmt::format("Using the emulator, as {}\n", reason.what()), stderr);
    return open_named("emulator");
  }
}

void give_job(WorkerProcess& worker, const Backend& backend, const fuzz::Job& job) {
  await_greeting(worker, backend.name);
  worker.channel().send(encode(job));
}

int job_count(const Backend& backend, int requested) {
  if (requested > 0) return requested;
  cpu_set_t cores;
  if (backend.runs_on == "cuda" || sched_getaffinity(0, sizeof(cores), &cores) != 0) return 1;
  constexpr int kMostByDefault = 16;  // A container may see far more cores than it has memory for.
  return std::min(CPU_COUNT(&cores), kMostByDefault);
}

}  // namespace kvassay::cli
