#include "cli/replay.h"

#include <fmt/format.h>

#include <map>

#include "campaign/cases/case_paths.h"
#include "campaign/cases/case_storage.h"
#include "campaign/verdict.h"
#include "campaign/workers/compute_sanitizer.h"
#include "campaign/workers/parallel_runs.h"
#include "campaign/workers/reference_skips.h"
#include "fuzz/skip_counts.h"
#include "harness/plugins/promised.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

using Status = harness::Verdict::Status;

// Prints the results in the order of the files, whichever order they come in.
class ResultPrinter {
 public:
  ResultPrinter(const std::vector<std::filesystem::path>& cases,
                const campaign::OpenedBackend& backend, const ReplayOptions& options)
      : cases_(cases), backend_(backend), options_(options) {
    for (const std::filesystem::path& path : cases) evidence_.asked.insert(path.string());
  }

  void add(size_t index, campaign::CaseResult result) {
    if (options_.verbose && !result.worker_output.empty())
      result.reply.verdict.fault.details += "\n" + result.worker_output;
    waiting_.emplace(index, std::move(result.reply));
    for (; waiting_.contains(next_); ++next_) {
      enter(cases_[next_].string(), waiting_.extract(next_).mapped());
    }
  }

  campaign::ExitStatus finish() {
    const campaign::RunVerdict verdict = campaign::reach_verdict(evidence_);
    if (counts_[Status::kSkipped] > 0)
      support::print("Skipped, by reason:\n" + fuzz::describe_skips(skips_));
    support::print(verdict.untested_text());
    if (unpromised_ > 0 && !options_.only_promised) {
      support::print(fmt::format(
          "The backend does not promise to take {}. --only-promised leaves such cases out.\n",
          support::counted(unpromised_, "case")));
    }
    support::print(fmt::format("{} passed, {} failed, {} skipped\n", counts_[Status::kPassed],
                               counts_[Status::kFailed], counts_[Status::kSkipped]));
    return verdict.status;
  }

 private:
  void enter(const std::string& path, const fuzz::Reply& reply) {
    if (!reply.unreadable.empty()) {
      support::print(fmt::format("kvassay: {}: {}\n", path, reply.unreadable), stderr);
      return skip(path, "the file could not be read", /*is_owed=*/true);
    }
    const harness::Verdict& verdict = reply.verdict;
    if (verdict.status != Status::kPassed) {
      support::print(fmt::format("{} {}: {}\n{}",
                                 verdict.status == Status::kFailed ? "FAIL" : "SKIP", path,
                                 verdict.fault.what, support::indented(verdict.fault.details, 4)));
    } else if (options_.verbose) {
      const std::string& how = verdict.rule.empty() ? verdict.variant : verdict.rule;
      support::print(fmt::format("PASS {}{}\n", path, how.empty() ? "" : " (" + how + ")"));
    }
    if (verdict.status == Status::kSkipped) {
      const bool is_promised =
          campaign::has_passed_reference_limit(verdict.fault.what) || backend_promises(path);
      if (!is_promised) ++unpromised_;
      return skip(path, verdict.fault.what, is_promised || !options_.only_promised);
    }
    ++counts_[verdict.status];
    evidence_.tested.insert(path);
    if (verdict.status == Status::kFailed) evidence_.faults.push_back({verdict.fault.what});
  }

  void skip(const std::string& path, const std::string& reason, bool is_owed) {
    ++counts_[Status::kSkipped];
    ++skips_[reason];
    if (is_owed) {
      evidence_.untested.push_back({path, reason});
    } else {
      evidence_.asked.erase(path);
    }
  }

  bool backend_promises(const std::string& path) const {
    // A pipe cannot be read twice. Its case then counts as untested.
    if (!std::filesystem::is_regular_file(path)) return true;
    try {
      return is_promised(campaign::load_case(path, options_.max_memory), backend_.name,
                         backend_.supports);
    } catch (const support::CannotRun&) {
      return true;
    }
  }

  const std::vector<std::filesystem::path>& cases_;
  const campaign::OpenedBackend& backend_;
  const ReplayOptions& options_;

  std::map<size_t, fuzz::Reply> waiting_;
  size_t next_ = 0;
  campaign::Evidence evidence_;
  std::map<Status, int64_t> counts_;
  std::map<std::string, int64_t> skips_;  // By reason.
  int64_t unpromised_ = 0;
};

}  // namespace

campaign::ExitStatus run_replay(const ReplayOptions& options) {
  const std::vector<std::filesystem::path> cases = campaign::find_cases(options.paths);
  const bool is_sanitized = !options.sanitizer.empty();
  campaign::BackendChoice choice = options.backend;
  if (is_sanitized && choice.name.empty()) choice.name = harness::kGpuBackend;
  campaign::OpenedBackend backend = campaign::open_backend(choice);
  if (options.requires_gpu) campaign::require_gpu(backend);
  if (is_sanitized) backend = campaign::under_sanitizer(backend, options.sanitizer);

  support::print(fmt::format("Replaying {} on {} ({})\n",
                             support::counted(std::ssize(cases), "case"), backend.name,
                             backend.device));

  ResultPrinter printer(cases, backend, options);
  std::vector<campaign::CaseSource> sources;
  sources.reserve(cases.size());
  for (const std::filesystem::path& path : cases)
    sources.emplace_back([&] { return harness::read_case_text(path); });
  const fuzz::Job job{.max_memory = options.max_memory,
                      .exact_allocations = options.exact_allocations || is_sanitized,
                      .every_variant = options.every_variant};
  campaign::run_in_parallel(std::vector(campaign::job_count(backend, options.jobs), backend),
                            {.job = job,
                             .timeout = support::Seconds(options.timeout),
                             .sanitizer = options.sanitizer,
                             .repeats = options.repeats},
                            sources, [&](size_t index, campaign::CaseResult result) {
                              printer.add(index, std::move(result));
                            });
  return printer.finish();
}

}  // namespace kvassay::cli
