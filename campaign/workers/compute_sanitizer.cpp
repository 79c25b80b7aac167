#include "campaign/workers/compute_sanitizer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "campaign/workers/case_runner.h"
#include "campaign/workers/sanitizer_output.h"
#include "fuzz/bounded_text.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

// The tool's records of a kernel's accesses are in host memory, and can take gigabytes.
constexpr int64_t kToolMemory = int64_t{24} << 30;

std::string find_tool() {
  const auto variable = [](const char* name) {
    return std::getenv(name) != nullptr ? std::getenv(name) : "";
  };
  const std::string folders =
      fmt::format("{}:{}/bin:/usr/local/cuda/bin", variable("PATH"), variable("CUDA_HOME"));
  for (const std::string_view folder : support::split(folders, ':')) {
    const std::string program = fmt::format("{}/compute-sanitizer", folder);
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  throw NoSanitizer("this needs compute-sanitizer, from the CUDA Toolkit, on the PATH");
}

}  // namespace

OpenedBackend under_sanitizer(OpenedBackend backend, std::string_view tool,
                              support::Deadline deadline) {
  if (!backend.abilities().is_gpu)
    throw support::CannotRun("--sanitizer needs the cuda backend, or a plug-in that runs on a GPU");
  backend.launcher.server.reset();
  backend.launcher.worker_memory += kToolMemory;
  support::Words& command = backend.launcher.command;
  // API errors are off because a failed allocation is the harness's to handle, and no kernel's
  // fault.
  command.insert(command.begin(), {find_tool(), "--tool", std::string(tool), "--report-api-errors",
                                   "no", "--target-processes", "all", "--show-backtrace", "device",
                                   "--print-limit", "10"});
  backend.device += fmt::format(", under {}", tool);

  // Try the tool on an idle worker first. If it cannot attach, it would find nothing, or blame
  // every case.
  CaseRunner idle(backend, {}, deadline);
  idle.run({""}, support::Seconds(120));
  const std::string output = idle.stop();
  const SanitizerOutcome outcome = read_sanitizer_output(output, tool);
  if (outcome.report || !outcome.failure.empty()) {
    throw support::CannotRun("compute-sanitizer does not work on this GPU:\n" +
                             support::indented(fuzz::bounded_text(output), 2));
  }
  return backend;
}

}  // namespace kvassay::campaign
