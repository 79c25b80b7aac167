#include "campaign/programs/run_on_machine.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <random>

#include "campaign/installation.h"
#include "campaign/programs/exec_report.h"
#include "support/exec_log.h"
#include "support/files.h"
#include "support/ptx_arch.h"
#include "support/scratch_folder.h"
#include "support/text.h"
#include "support/text_file.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

// LD_PRELOAD splits a path at any space, so it is given a link in the scratch folder instead of the
// library's own path.
support::Environment environment_for(const fs::path& scratch, uint64_t seed,
                                     const std::string& arch) {
  const fs::path library = installed("bin/kvassay-ptx-preload.so");
  if (!fs::exists(library)) throw support::CannotRun("there is no " + library.string());
  fs::create_symlink(library, scratch / library.filename());
  return {{"LD_PRELOAD", put_first(scratch / library.filename(), "LD_PRELOAD")},
          {"PYTHONPATH", put_first(installed("share/kvassay/exec"), "PYTHONPATH")},
          // Otherwise faults would be blamed on a test that has started this command.
          {"PYTEST_CURRENT_TEST", ""},
          {support::kPtxArchVariable, arch},
          {support::exec_log::kPathVariable, scratch / "log"},
          {support::exec_log::kSeedVariable, std::to_string(seed)}};
}

std::string describe_end(int status) {
  if (WIFSIGNALED(status)) return fmt::format("it died of signal {}", WTERMSIG(status));
  return status == 0 ? "" : fmt::format("it ended with status {}", WEXITSTATUS(status));
}

}  // namespace

ExitStatus run_on_machine(const ExecOptions& options) {
  if (options.command.empty())
    throw support::CannotRun("name a command after --, as in: kvassay exec -- pytest tests");
  const uint64_t seed = options.seed ? *options.seed : std::random_device()();
  const support::ScratchFolder scratch(fs::temp_directory_path());
  const fs::path log = fs::path(scratch.path()) / "log";
  support::save(log, "");
  const int status = support::run_program(
      options.command, "", {environment_for(scratch.path(), seed, options.ptx_arch)});

  const ExecReport report(support::read_file(log), describe_end(status));
  support::print(report.to_text(seed), stderr);
  return report.verdict().status;
}

}  // namespace kvassay::campaign
