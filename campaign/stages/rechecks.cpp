// Runs the case of each finding of earlier nights, to learn whether it is fixed, and tells the
// night's triage which faults are known.
#include <fmt/format.h>

#include <algorithm>

#include "campaign/findings/examiner.h"
#include "campaign/stages/stage_context.h"
#include "campaign/stages/stages.h"
#include "campaign/workers/case_runner.h"
#include "campaign/workers/compute_sanitizer.h"
#include "harness/files/case_file.h"

namespace kvassay::campaign {
namespace {

using Outcome = harness::Verdict::Status;
using Kind = harness::Fault::Kind;

// A fault that was taken to be steady may be intermittent, so one pass does not show a fix.
constexpr int64_t kPassesForAFix = 300;

// What became of one finding's check.
struct Recheck {
  NightFinding finding;
  std::optional<CaseResult> failure = {};   // The first failure, if the finding has a case.
  std::optional<Failure> other_fault = {};  // Set if its case now shows a different fault.
  std::string trouble = {};                 // Why it did not run.
  bool is_breakdown = false;
};

int64_t passes_wanted(const Record& record) {
  if (!is_open(record) || !record.sanitizer.empty()) return 1;
  return record.needs.is_intermittent ? reruns_to_show(record.needs) : kPassesForAFix;
}

// After this many failures in a row, the fault counts as steady.
int64_t failures_wanted(const Record& record) {
  if (!record.needs.is_intermittent) return 1;
  const Kind kind = record.fault().kind;
  return kind == Kind::kHang || kind == Kind::kCrash ? 4 : 24;
}

// The first run may take the rest of the night. No later one starts after `deadline`.
void repeat(Recheck& check, const std::function<CaseResult()>& run_once,
            support::Deadline deadline) {
  const Record& record = check.finding.record;
  Sighting& tonight = check.finding.tonight;
  while (tonight.runs == 0 || !deadline.has_passed()) {
    CaseResult result = run_once();
    const fuzz::Reply& reply = result.reply;
    if (!reply.unreadable.empty() || reply.verdict.status == Outcome::kSkipped) {
      check.trouble = reply.unreadable.empty() ? reply.verdict.fault.what : reply.unreadable;
      return;
    }
    ++tonight.runs;
    if (reply.verdict.status == Outcome::kFailed && ++tonight.failures == 1)
      check.failure = std::move(result);
    const bool is_settled = tonight.failures == 0 ? tonight.runs >= passes_wanted(record)
                                                  : tonight.failures < tonight.runs ||
                                                        tonight.runs >= failures_wanted(record);
    if (is_settled) return;
  }
}

CaseResult run_sanitized(const OpenedBackend& backend, const RunPlan& plan,
                         const std::string& text) {
  const OpenedBackend sanitized = under_sanitizer(backend, plan.sanitizer, plan.deadline);
  const CaseSource source = [&] { return text; };
  std::optional<CaseResult> only_result;
  run_in_parallel({&sanitized, 1}, plan, {&source, 1},
                  [&](size_t, CaseResult result) { only_result = std::move(result); });
  if (!only_result) throw support::OutOfTime();
  return *std::move(only_result);
}

void rerun_case(const StageContext& context, const OpenedBackend& backend, Recheck& check,
                support::Deadline deadline) {
  const Record& record = check.finding.record;
  if (record.case_text.empty())
    throw support::CannotRun("its file is missing from the state's cases/");
  const RunPlan plan = context.run_plan(context.end, record.sanitizer);
  if (!record.sanitizer.empty())
    return repeat(check, [&] { return run_sanitized(backend, plan, record.case_text); }, deadline);
  CaseRunner runner(backend, plan.job, plan.deadline);
  const auto run_once = [&] {
    CaseResult result{runner.run({record.case_text}, plan.timeout)};
    result.worker_output = runner.crash_output();
    return result;
  };
  repeat(check, run_once, deadline);
}

void rerun_property(const StageContext& context, const BackendUnderTest& tested,
                    NightFinding& finding, support::Deadline deadline) {
  const auto result =
      check_property(context, tested, finding.record.subject, finding.record.arguments, deadline);
  if (!result) throw support::OutOfTime();
  finding.tonight = result->tonight;
  if (result->tonight.failures == 0) return;
  finding.record.details = result->record.details;
  finding.log = result->log;
}

Failure failure_in(const Recheck& check, const StageContext& context) {
  return failure_of(harness::read_case(check.finding.record.case_text, context.options.max_memory),
                    *check.failure);
}

// Updates the finding from its case's failure. If the case now shows a different fault, that hides
// whether the finding's own is still there.
void take_in_failure(const StageContext& context, Recheck& check) {
  if (!check.failure) return;
  Record& record = check.finding.record;
  Sighting& tonight = check.finding.tonight;
  const harness::Fault& fault = check.failure->reply.verdict.fault;
  const bool has_passed_too = tonight.failures < tonight.runs;
  const bool has_become_steady =
      record.needs.is_intermittent && !has_passed_too && tonight.runs >= failures_wanted(record);
  if (has_become_steady || !still_shows(record.needs, fault)) {
    tonight = {};
    check.trouble = has_become_steady ? "its case now fails every time"
                                      : "its case now fails in another way: " + fault.what;
    check.other_fault = failure_in(check, context);
    return;
  }
  if (has_passed_too && !record.needs.is_intermittent) {
    record.needs.is_intermittent = true;
    record.needs.reruns = tonight.runs;
    record.needs.failed_reruns = tonight.failures;
  }
  record.describe(fault);
  check.finding.log = check.failure->worker_output;
}

// Measures the needs of a finding that has only presumed ones, which cover too much. The measured
// needs are added to the presumed ones instead of replacing them, because a second fault that has
// appeared since would make the measured ones too wide.
void narrow_presumed_needs(const StageContext& context, const OpenedBackend& backend,
                           Recheck& check, support::Deadline deadline) {
  Record& record = check.finding.record;
  if (record.is_examined || !check.failure || check.other_fault || record.needs.is_intermittent ||
      !record.sanitizer.empty())
    return;
  const Failure failure = failure_in(check, context);
  CaseRunner runner(backend, {.max_memory = context.options.max_memory}, deadline);
  // A hang or a crash could use up any time that it is given.
  const double seconds = failure.fault.kind == Kind::kResult ? deadline.seconds_left() : 0;
  Examiner examiner(runner, {std::max(seconds, ExaminationTimes().time), context.options.timeout});
  const Observation own = Observation::of(failure);
  Diagnosis diagnosis{};
  try {
    diagnosis = examiner.diagnose_steady(failure, {});
    // Shrinking may lead to another fault, or to another form of this one. The case is then probed
    // as it is.
    if (diagnosis.is_complete && !diagnosis.cause.covers(own))
      diagnosis = examiner.diagnose_steady(failure, [](const Failure&) { return true; });
  } catch (const support::CannotRun&) {
    return;  // The next stage reports a backend that has broken down.
  }
  if (!diagnosis.is_complete || diagnosis.cause.is_intermittent || !diagnosis.cause.covers(own))
    return;
  record.is_examined = true;
  for (Pattern& pattern : record.needs.patterns)
    std::ranges::copy(diagnosis.cause.patterns.front().needs, std::back_inserter(pattern.needs));
  record.cause = diagnosis.cause.text();
}

void rerun(const StageContext& context, const BackendUnderTest& tested,
           const OpenedBackend& backend, Recheck& check, support::Deadline deadline) {
  const Record& record = check.finding.record;
  try {
    if (record.source == Record::kProperty)
      return rerun_property(context, tested, check.finding, deadline);
    rerun_case(context, backend, check, deadline);
  } catch (const support::OutOfTime&) {
    check.trouble = why_time_is_up();
    check.is_breakdown = record.source == Record::kCase;
    // The run that was cut short may have been the hang, so the passes before it prove nothing.
    if (!check.failure) check.finding.tonight = {};
  } catch (const NoSanitizer& reason) {
    check.trouble = reason.what();
  } catch (const std::exception& error) {
    check.trouble = error.what();
    // Muting is how a person gives up a finding whose check no longer works.
    check.is_breakdown = is_open(record) && record.muted.empty();
  }
}

// Tells the triage of an open finding, unless its case has just shown it to be fixed. An
// intermittent finding stays known even after passing, since the rest of the night may still meet
// its fault.
void make_known(BackendUnderTest& tested, const NightFinding& finding) {
  const Record& record = finding.record;
  const bool has_failed = finding.tonight.failures > 0;
  const bool may_be_there = finding.tonight.runs == 0 || record.needs.is_intermittent;
  if (record.source != Record::kCase || !(has_failed || (is_open(record) && may_be_there))) return;
  tested.triages[record.sanitizer].know(record.id, record.subject, record.needs);
  if (!is_open(record)) tested.returned.push_back(record);
}

}  // namespace

void recheck_findings(StageContext& context, BackendUnderTest& tested, support::Deadline deadline) {
  std::vector<Recheck> checks;
  for (const Record& record : context.history.records) {
    if (record.backend == tested.name) checks.push_back({{record}});
  }
  if (checks.empty()) return;
  std::ranges::partition(checks,
                         [](const Recheck& check) { return is_open(check.finding.record); });
  context.run_stage("known findings", tested.name, [&](Stage& stage) {
    tested.share_out(checks.size(), [&](size_t index, const OpenedBackend& backend) {
      rerun(context, tested, backend, checks[index], deadline);
      take_in_failure(context, checks[index]);
    });
    tested.share_out(checks.size(), [&](size_t index, const OpenedBackend& backend) {
      narrow_presumed_needs(context, backend, checks[index], deadline);
    });
    for (Recheck& check : checks) {
      NightFinding& finding = check.finding;
      finding.tonight.is_intermittent = finding.record.needs.is_intermittent;
      if (finding.tonight.runs > 0) {
        ++(finding.tonight.failures > 0 ? stage.failed : stage.passed);
      } else {
        stage.skip(check.trouble);
        context.add_gap({"the check of " + finding.record.id, check.trouble, check.is_breakdown});
      }
      if (finding.tonight.failures > 0 && !finding.record.is_examined) {
        finding.caveats.emplace_back(
            "No night has examined it in full, so it may stand for several faults that look "
            "alike.");
      }
      make_known(tested, finding);
      context.night.findings.push_back(finding);
    }
    for (const Recheck& check : checks) {
      if (check.other_fault)
        context.add_failure(tested, *check.other_fault, check.finding.record.sanitizer);
    }
  });
}

}  // namespace kvassay::campaign
