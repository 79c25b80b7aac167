#include "campaign/stages/workload_checks.h"

#include <algorithm>
#include <iterator>
#include <new>

#include "campaign/workers/case_runner.h"
#include "harness/files/case_file.h"

namespace kvassay::campaign {
namespace {

// A workload has a row in a baseline only if it has passed. That also holds in a state that was
// written without a ledger of workloads.
bool has_passed_before(const History& history, const std::string& ledger,
                       const std::string& workload) {
  const bool is_in_a_baseline = std::ranges::any_of(history.baselines, [&](const auto& baseline) {
    const bench::Results& results = baseline.second;
    return results.has_kernels() && std::ranges::any_of(results.rows, [&](const bench::Row& row) {
             return row.workload == workload && !row.timings.empty();
           });
  });
  const auto found = history.ledgers.find(ledger);
  return found != history.ledgers.end() ? found->second.has_passed(workload, is_in_a_baseline)
                                        : is_in_a_baseline;
}

bool has_open_check(const History& history, const std::string& workload) {
  return std::ranges::any_of(history.records, [&](const Record& record) {
    return record.source == Record::kTiming && record.kind == "result" &&
           record.subject == workload && is_open(record);
  });
}

// Returns nothing if the workload's call passes, or if there is no time or no memory to run it.
std::optional<Failure> run_as_case(const StageContext& context, const OpenedBackend& backend,
                                   const harness::Workload& workload) {
  try {
    harness::Case call = workload.build();
    if (const auto support = backend.supports.find(call.op); support != backend.supports.end())
      call = support->second.adapted(std::move(call));
    CaseRunner runner(backend, {.max_memory = context.options.max_memory}, context.allow(0.5));
    CaseResult result{runner.run({write_case(call)}, support::Seconds(context.options.timeout))};
    if (result.reply.verdict.status != harness::Verdict::Status::kFailed) return std::nullopt;
    result.worker_output = runner.crash_output();
    return failure_of(std::move(call), std::move(result));
  } catch (const support::OutOfTime&) {
    return std::nullopt;
  } catch (const support::CannotRun&) {
    return std::nullopt;  // The next stage reports a backend that has broken down.
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
}

}  // namespace

bool enter_workload_check(StageContext& context, BackendUnderTest& tested,
                          const harness::Workload& workload, const bench::Row& row) {
  std::vector<bench::Omission> failed;
  std::ranges::copy_if(row.omissions, std::back_inserter(failed), [&](const bench::Omission& each) {
    return each.has_failed && context.night.timings->is_under_test(each.subject);
  });
  const std::string ledger = ledger_name(tested.name, "workloads");
  CaseLedger& tonight = context.night.ledgers[ledger];
  (failed.empty() ? tonight.passed : tonight.failing).insert(workload.name);
  // A finding that the workload has already may be muted, so it goes on until it is fixed.
  if (has_open_check(context.history, workload.name)) return false;
  // A plug-in may have several kernels for the op. All are timed, but `tested` has only one.
  if (failed.size() != 1 || workload.is_filled_on_gpu()) return false;

  std::optional<Failure> failure = run_as_case(context, tested.backend(), workload);
  if (!failure || !failed.front().why.starts_with(failure->fault.what)) return false;
  failure->origin = "the workload " + workload.name;
  failure->passed_before =
      has_passed_before(context.history, ledger, workload.name) && !tested.has_returned(*failure);
  context.add_failure(tested, *std::move(failure));
  return true;
}

}  // namespace kvassay::campaign
