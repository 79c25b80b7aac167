#include "cli/shrink.h"

#include <fmt/format.h>

#include "campaign/cases/case_storage.h"
#include "campaign/verdict.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

using harness::Case;

void write_result(const Case& original, const campaign::Failure& smallest, const std::string& out) {
  const std::string text = write_case(*smallest.call);
  out.empty() ? support::print(text) : campaign::save_case_text(out, text);
  support::print(
      fmt::format("From {} to {} bytes{}. It fails with: {}\n{}",
                  support::with_commas(std::ssize(write_case(original))),
                  support::with_commas(std::ssize(text)),
                  smallest.call->expect ? ", since the failure is in what the case expects" : "",
                  smallest.fault.what, support::indented(smallest.fault.details, 4)),
      stderr);
}

}  // namespace

campaign::ExitStatus run_shrink(const ShrinkOptions& options) {
  const Case call = campaign::load_case(options.path, options.max_memory);
  const campaign::OpenedBackend backend = campaign::open_backend(options.backend);
  support::print(
      fmt::format("Shrinking on {} for up to {:g} s\n", backend.name, options.times.time), stderr);
  campaign::CaseRunner runner(backend, {.max_memory = options.max_memory});
  campaign::Examiner examiner(runner, options.times);
  campaign::Failure failure{};
  const harness::Verdict verdict = examiner.run(call, failure);

  // What is asked for here is a smaller case, so the fault itself does not decide the status.
  campaign::Evidence evidence{.asked = {options.path}};
  if (verdict.status == harness::Verdict::Status::kFailed) {
    examiner.begin();
    write_result(call, examiner.shrink(examiner.plainest(failure, /*keeps_symptom=*/true)),
                 options.out);
    evidence.tested.insert(options.path);
  } else if (verdict.status == harness::Verdict::Status::kSkipped) {
    evidence.untested.push_back({options.path, "it was skipped, as " + verdict.fault.what});
  } else {
    evidence.untested.push_back(
        {options.path,
         fmt::format("it does not fail on {}, so there is nothing to shrink", backend.name)});
  }
  const campaign::RunVerdict reached = campaign::reach_verdict(evidence);
  support::print(reached.untested_text(), stderr);
  return reached.status;
}

}  // namespace kvassay::cli
