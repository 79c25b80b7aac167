#include "cli/reproducer.h"

#include <fmt/format.h>

#include "cli/listings.h"

#include "cli/text.h"
#include "harness/cases/case_file.h"

namespace kvassay::cli {

std::string reproducer_for(const harness::Case& call, const harness::Fault& fault,
                           CaseRunner& runner) {
  if (!runner.backend().is_plugin() || !call.calls.empty()) return "";
  const fuzz::Reply reply = runner.run({write_case(call), true, fault}, Seconds(120));
  if (reply.verdict.status == harness::Verdict::Status::kFailed) {
    print(fmt::format("kvassay: no reproducer could be written: {}\n{}", reply.verdict.fault.what,
                      indented(reply.verdict.fault.details, 2)),
          stderr);
  }
  return reply.text;
}

ExitStatus print_reproducer(const ReproducerOptions& options) {
  const harness::Case call = load_case(options.path, harness::kDefaultMaxMemory);
  const Backend backend = open_backend({.plugin = options.plugin});
  CaseRunner runner(backend, {.max_memory = harness::kDefaultMaxMemory});
  const harness::Verdict verdict = runner.run({write_case(call)}, Seconds(options.timeout)).verdict;
  if (verdict.status == harness::Verdict::Status::kSkipped)
    throw CannotRun(fmt::format("{} is skipped, as {}", options.path, verdict.fault.what));
  if (verdict.status == harness::Verdict::Status::kPassed) {
    throw CannotRun(fmt::format("{} does not fail on the {}, so there is nothing to reproduce",
                                options.path, backend.name));
  }
  const std::string script = reproducer_for(call, verdict.fault, runner);
  if (script.empty())
    throw CannotRun(
        "a reproducer takes a Python kernel, and one call of an op that does not allocate, "
        "with under a million values in each tensor and no output that overlaps another");
  print(script);
  return ExitStatus::kAllWell;
}

}  // namespace kvassay::cli
