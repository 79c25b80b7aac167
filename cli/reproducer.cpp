#include "cli/reproducer.h"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "campaign/cases/case_storage.h"
#include "campaign/findings/reproducer.h"
#include "campaign/verdict.h"
#include "campaign/workers/case_runner.h"
#include "harness/files/case_file.h"
#include "support/text.h"

namespace kvassay::cli {

campaign::ExitStatus print_reproducer(const ReproducerOptions& options) {
  using Status = harness::Verdict::Status;
  const harness::Case call = campaign::load_case(options.path, harness::kDefaultMaxMemory);
  if (!options.is_full) setenv(campaign::kDraftsReportVariable, "1", /*replace=*/1);
  const campaign::OpenedBackend backend = campaign::open_backend(options.backend);
  if (!backend.is_python_plugin())
    throw support::CannotRun(
        fmt::format("a script needs a Python kernel, but {} is a library", backend.name));
  campaign::CaseRunner runner(backend, {.max_memory = harness::kDefaultMaxMemory});
  const support::Seconds timeout(options.timeout);
  const harness::Verdict verdict = runner.run({write_case(call)}, timeout).verdict;
  if (verdict.status == Status::kSkipped)
    throw support::CannotRun(fmt::format("{} is skipped, as {}", options.path, verdict.fault.what));
  if (verdict.status == Status::kPassed) {
    throw support::CannotRun(
        fmt::format("{} does not fail on the {}, so there is nothing to reproduce", options.path,
                    backend.name));
  }
  const std::filesystem::path stem = options.out / std::filesystem::path(options.path).stem();
  const campaign::Reproducer reproducer =
      options.is_full ? campaign::make_reproducer(call, verdict.fault, runner, timeout)
                      : campaign::make_report(call, verdict.fault, runner, timeout,
                                              options.backend.plugin, stem);
  support::print(reproducer.script);
  campaign::Evidence evidence{.tested = {options.path}};
  if (!reproducer.caveat.empty()) evidence.untested.push_back({"the script", reproducer.caveat});
  const campaign::RunVerdict reached = campaign::reach_verdict(evidence);
  support::print(reached.untested_text(), stderr);
  return reached.status;
}

}  // namespace kvassay::cli
