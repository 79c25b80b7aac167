#include "campaign/workers/parallel_runs.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "campaign/workers/case_runner.h"
#include "campaign/workers/sanitizer_output.h"
#include "harness/judging/unchecked.h"
#include "support/file_error.h"
#include "support/threads.h"

namespace kvassay::campaign {
namespace {

using Status = harness::Verdict::Status;
using Cases = std::span<const CaseSource>;

constexpr size_t kMostSanitizedCases = 64;  // In one run of the tool.

class BatchRunner {
 public:
  BatchRunner(const OpenedBackend& backend, const RunPlan& plan)
      : plan_(plan), runner_(backend, plan.job, plan.deadline) {}

  std::vector<CaseResult> run(Cases cases) {
    if (!plan_.sanitizer.empty()) return run_sanitized(cases);
    return {run_one(cases.front())};
  }

 private:
  CaseResult run_one(const CaseSource& source) {
    try {
      auto [json, folder] = source();  // Read the source only once, as it may be a pipe.
      CaseResult result{run_until_not_passed({.file = std::move(json), .folder = folder})};
      result.reply.verdict = count_unchecked_as_skipped(std::move(result.reply.verdict));
      if (result.reply.verdict.status == Status::kFailed)
        result.worker_output = runner_.crash_output();
      return result;
    } catch (const support::FileError& error) {
      return {{.unreadable = error.what()}};
    }
  }

  fuzz::Reply run_until_not_passed(const fuzz::Request& request) {
    for (int64_t run = 1;; ++run) {
      fuzz::Reply reply = runner_.run(request, plan_.timeout);
      if (run >= plan_.repeats || !reply.unreadable.empty() ||
          reply.verdict.status != Status::kPassed)
        return reply;
    }
  }

  // The tool takes seconds to start, and its reports are complete only when the worker exits. So
  // many cases share one worker, and a batch with a report is halved until a single case is to
  // blame.
  std::vector<CaseResult> run_sanitized(Cases cases) {
    std::vector<CaseResult> results;
    bool is_cut_short = false;
    while (results.size() < cases.size() && !is_cut_short) {
      results.push_back(run_one(cases[results.size()]));
      const fuzz::Reply& reply = results.back().reply;
      is_cut_short = reply.verdict.status == Status::kFailed ||
                     (reply.unreadable.empty() && !runner_.has_worker());
    }
    const std::string output = runner_.stop();
    const auto [report, failure] = read_sanitizer_output(output, plan_.sanitizer);
    if (report && cases.size() == 1) return {{{{Status::kFailed, *report}}, output}};
    if (cases.size() == 1 || (!report && !is_cut_short)) {
      for (CaseResult& result : results) {
        fuzz::Reply& reply = result.reply;
        if (!failure.empty() && reply.unreadable.empty() && reply.verdict.status == Status::kPassed)
          reply = {{Status::kSkipped, {"compute-sanitizer did not check it: " + failure, ""}}};
      }
      return results;
    }
    results = run_sanitized(cases.first(cases.size() / 2));
    std::ranges::move(run_sanitized(cases.subspan(cases.size() / 2)), std::back_inserter(results));
    return results;
  }

  const RunPlan& plan_;
  CaseRunner runner_;
};

}  // namespace

void run_in_parallel(std::span<const OpenedBackend> workers, const RunPlan& plan, Cases cases,
                     const std::function<void(size_t, CaseResult)>& on_result) {
  const size_t share = (cases.size() + workers.size() - 1) / workers.size();
  const size_t batch = plan.sanitizer.empty() ? 1 : std::min(share, kMostSanitizedCases);
  std::atomic<size_t> next = 0;
  std::mutex reporting;
  support::on_threads(workers.size(), [&](size_t worker) {
    BatchRunner runner(workers[worker], plan);
    for (size_t index = next.fetch_add(batch); index < cases.size();
         index = next.fetch_add(batch)) {
      std::vector<CaseResult> results;
      try {
        results = runner.run(cases.subspan(index, std::min(batch, cases.size() - index)));
      } catch (const support::OutOfTime&) {
        return;
      }
      const std::scoped_lock lock(reporting);
      for (CaseResult& result : results) on_result(index++, std::move(result));
    }
  });
}

}  // namespace kvassay::campaign
