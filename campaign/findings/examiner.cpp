#include "campaign/findings/examiner.h"

#include <algorithm>
#include <cmath>

#include "campaign/findings/earlier_call.h"
#include "harness/files/case_file.h"
#include "harness/judging/run_case.h"
#include "harness/judging/sequence.h"
#include "harness/shrinking/shrinker.h"

namespace kvassay::campaign {
namespace {

using harness::Case;
using harness::Outcome;
using Kind = harness::Fault::Kind;
using Status = harness::Verdict::Status;

// A fault is steady if it shows in this many reruns in a row. Fewer are required if each failure
// ends a worker.
constexpr int kSteadyReruns = 24;
constexpr int kSlowSteadyReruns = 8;

// An intermittent fault is rerun until it has shown this often, or until the limit on reruns.
constexpr int64_t kFailuresForARate = 12;
// A call is free of an intermittent fault once it has passed so many runs that the fault should
// have shown this often. By chance alone, that happens about once in ten million tries.
constexpr int64_t kFailuresMissedForAProof = 16;

bool ends_worker(const Failure& failure) {
  return failure.fault.kind == Kind::kHang || failure.fault.kind == Kind::kCrash ||
         !failure.worker_output.empty();
}

bool is_past(support::Clock::time_point time) { return support::Clock::now() >= time; }

// Calls that differ from this one in having fewer odd layouts, the plainest first.
std::vector<Case> with_fewer_layouts(const Case& call) {
  const std::vector<std::string> odd = tensors_with_odd_layout(call);
  const auto with_only = [&](const std::string& kept) {
    Case plainer = call;
    for (const std::string& name : odd) {
      if (name != kept) plainer.tensor(name).straighten();
    }
    return plainer;
  };
  if (odd.empty()) return {};
  std::vector<Case> calls{with_only("")};
  for (const std::string& name : odd) {
    if (odd.size() > 1) calls.push_back(with_only(name));
    const harness::TensorData& tensor = call.tensor(name);
    if (odd.size() > 1 || !tensor.strides || tensor.first_byte() == 0) continue;
    calls.emplace_back(call).tensor(name).strides.reset();
    // Negative strides need the offset.
    if (std::ranges::any_of(*tensor.strides, [](int64_t stride) { return stride < 0; })) continue;
    harness::TensorData& aligned = calls.emplace_back(call).tensor(name);
    aligned.offset = aligned.byte_offset = 0;
  }
  return calls;
}

// Returns plainer forms of a case: a sequence with fewer calls, a call without its `expect`, or a
// call with fewer odd layouts.
std::vector<Case> plainer_calls(const Case& call) {
  if (!call.calls.empty()) {
    std::vector<Case> calls = standalone_calls(call);
    for (size_t i = call.calls.size(); call.calls.size() > 1 && i-- > 0;) {
      std::vector<Case>& shorter = calls.emplace_back(call).calls;
      shorter.erase(shorter.begin() + static_cast<ptrdiff_t>(i));
    }
    return calls;
  }
  if (!call.expect) return with_fewer_layouts(call);
  Case bare = call;
  bare.expect.reset();
  return {bare};
}

// What a case expects would not hold for a smaller one.
bool can_shrink(const Case& call) { return call.calls.empty() && !call.expect; }

}  // namespace

Examiner::Examiner(CaseRunner& runner, ExaminationTimes times) : runner_(runner), times_(times) {
  begin();
  if (!runner.backend().abilities().is_sanitized) return;
  OpenedBackend quick = runner.backend();
  for (const char* variable : {"ASAN_OPTIONS", "UBSAN_OPTIONS"})
    quick.launcher.environment[variable] = "symbolize=0";
  without_symbols_.emplace(quick, runner.job(), runner.deadline());
}

void Examiner::begin() {
  // Leave some time for the last run, which produces the report.
  const support::Seconds time(std::min(times_.time, 0.7 * runner_.deadline().seconds_left()));
  end_ = support::Clock::now() + std::chrono::duration_cast<support::Clock::duration>(time);
}

support::Clock::time_point Examiner::after_share(double share) const {
  return support::Clock::now() + std::chrono::duration_cast<support::Clock::duration>(
                                     (end_ - support::Clock::now()) * share);
}

harness::Verdict Examiner::run(const Case& call, Failure& failure) {
  runner_.wait_for_compilers(true);
  harness::Verdict verdict =
      runner_.run({write_case(call)}, support::Seconds(times_.timeout)).verdict;
  if (verdict.status == Status::kFailed) {
    failure = {call.calls.empty() ? call.op : call.calls.back().op,
               kind_of(call),  // A worker that has died cannot report the kind.
               verdict.fault,
               call,
               runner_.crash_output(),
               verdict.variant};
  }
  return verdict;
}

Examiner::Attempt Examiner::attempt(const Case& call, const Failure& original, bool in_full) {
  const OpenedBackend& backend = runner_.backend();
  // Each new value of a size that the kernel is compiled for would cost seconds.
  const auto is_compiled = [&](const Case& each) {
    const auto support = backend.supports.find(each.op);
    return support == backend.supports.end() || support->second.keeps_to_compiled_values(each);
  };
  if (is_compiled(*original.call) && !is_compiled(call)) return {Outcome::kUnknown};

  // Waiting is most of what a hang costs, so its reruns get a short timeout.
  const bool is_hang = original.fault.kind == Kind::kHang;
  const double patience =
      is_hang ? std::min(times_.timeout, backend.is_plugin() ? 2 : 0.5) : times_.timeout;
  CaseRunner& runner = without_symbols_ && !in_full ? *without_symbols_ : runner_;
  runner.wait_for_compilers(!is_hang || hangs_wait_for_compilers_.value_or(false));
  try {
    const harness::Verdict verdict =
        runner
            .run({.file = write_case(call), .is_experiment = !in_full}, support::Seconds(patience))
            .verdict;
    if (verdict.status != Status::kFailed)
      return {verdict.status == Status::kPassed ? Outcome::kPasses : Outcome::kUnknown};
    return {Outcome::kFails, Failure{call.calls.empty() ? call.op : original.op,
                                     runner.has_worker() ? verdict.kind : kind_of(call),
                                     verdict.fault, call, runner.crash_output(), verdict.variant}};
  } catch (const support::OutOfTime&) {
    end_ = support::Clock::now();
    return {Outcome::kUnknown};
  }
}

std::optional<Failure> Examiner::rerun(const Failure& failure) {
  const auto run_patiently = [&] {
    Failure failed{};
    return run(*failure.call, failed).status == Status::kFailed ? std::optional(failed)
                                                                : std::nullopt;
  };
  const auto support = runner_.backend().supports.find(failure.op);
  if (failure.fault.kind == Kind::kHang && !hangs_wait_for_compilers_ &&
      support != runner_.backend().supports.end() && support->second.compile_time > 0) {
    // If the case passes with the full timeout, then compiling is slow enough that a short timeout
    // would mistake it for the hang.
    std::optional<Failure> again = run_patiently();
    hangs_wait_for_compilers_ = !again;
    return again;
  }
  Attempt again = attempt(*failure.call, failure, /*in_full=*/true);
  if (again.outcome == Outcome::kUnknown) return run_patiently();
  // With the short wait, the report of a hang would name the wrong limit.
  if (again.failure && again.failure->fault.kind == Kind::kHang &&
      failure.fault.kind == Kind::kHang)
    again.failure->fault = failure.fault;
  return again.failure;
}

bool Examiner::fails_every_time(const Failure& failure, const Cause* rival) {
  const support::Clock::time_point end = after_share(0.15);
  double reruns = ends_worker(failure) ? kSlowSteadyReruns : kSteadyReruns;
  if (rival != nullptr && rival->failed_reruns > 0) {
    const double rate =
        static_cast<double>(rival->failed_reruns + 1) / static_cast<double>(rival->reruns + 2);
    reruns = std::max(reruns, kFailuresMissedForAProof / -std::log(rate));
  }
  for (int done = 0; done < reruns && (done == 0 || !is_past(end)); ++done) {
    if (attempt(*failure.call, failure, /*in_full=*/false).outcome == Outcome::kPasses)
      return false;
  }
  return true;
}

Examiner::Attempt Examiner::attempt_afresh(const Case& call, const Failure& original) {
  runner_.stop();
  if (without_symbols_) without_symbols_->stop();
  return attempt(call, original, /*in_full=*/true);
}

// Only a plug-in needs this test, since our own kernels keep no state. A crash or a hang has been
// rerun in a new worker anyway.
bool Examiner::fails_afresh(const Failure& failure) {
  if (!runner_.backend().is_plugin() || ends_worker(failure) || is_past(end_)) return true;
  return attempt_afresh(*failure.call, failure).outcome != Outcome::kPasses;
}

Failure Examiner::plainest(Failure failure, bool keeps_symptom) {
  const auto adopt = [&](const Case& plainer) {
    if (is_past(end_)) return false;
    // An op may refuse a call for its layout, and then there is nothing to learn from a plain one.
    const harness::CallKind kind = kind_of(plainer);
    if (failure.call->calls.empty() && kind != failure.input && kind != harness::CallKind::kValid)
      return false;
    std::optional<Failure> again = attempt(plainer, failure, /*in_full=*/true).failure;
    if (!again || (keeps_symptom && again->fault.what != failure.fault.what)) return false;
    // Require a second failure, so that an intermittent fault is not mistaken for this one.
    if (!ends_worker(*again) && !attempt(plainer, failure, true).failure) return false;
    // The calls that were dropped have already run in this worker and may have left state, so check
    // in a new one.
    if (!failure.call->calls.empty() && !fails_afresh(*again)) return false;
    if (again->fault.kind == Kind::kHang && failure.fault.kind == Kind::kHang)
      again->fault = failure.fault;
    failure = *std::move(again);
    return true;
  };
  while (std::ranges::any_of(plainer_calls(*failure.call), adopt)) {
  }
  return failure;
}

Outcome Examiner::shows_again(const Case& call, const Failure& original, bool in_full) {
  const Symptom wanted = Symptom::of(original.fault, original.input);
  for (int runs = ends_worker(original) ? 1 : 2; runs > 0; --runs) {
    const auto [outcome, failure] = attempt(call, original, in_full);
    if (!failure) return outcome;
    const Symptom seen = Symptom::of(failure->fault, original.input);
    const bool has_location = in_full || !without_symbols_;
    if (seen.what != wanted.what || (has_location && seen.location != wanted.location))
      return Outcome::kUnknown;
  }
  return Outcome::kFails;
}

std::optional<Failure> Examiner::shrink_once(const Failure& failure, const IsCovered& is_covered,
                                             bool in_full) {
  // A smaller call may go to another kernel, so the one that failed is forced.
  const auto on_same_kernel = [&](Case call) {
    if (!failure.variant.empty()) call.conditions.variant = failure.variant;
    return call;
  };
  const bool can_force =
      !failure.variant.empty() &&
      shows_again(on_same_kernel(*failure.call), failure, in_full) == Outcome::kFails;
  const auto rule_of = [&](const Failure& each) {
    if (failure.input != harness::CallKind::kRefused) return std::string();
    return run_case(*each.call, *harness::make_reference_backend()).rule;
  };
  const std::string rule = rule_of(failure);
  const auto still_fails = [&](const Case& candidate) {
    Failure imagined = failure;
    imagined.call = can_force ? on_same_kernel(candidate) : candidate;
    if (rule_of(imagined) != rule || (is_covered && is_covered(imagined))) return false;
    return shows_again(*imagined.call, failure, in_full) == Outcome::kFails;
  };
  Failure smaller = failure;
  smaller.call = harness::shrink(*failure.call, still_fails, after_share(0.65));
  if (can_force &&
      attempt(*smaller.call, failure, false).failure.value_or(Failure{}).variant != failure.variant)
    smaller.call = on_same_kernel(*smaller.call);
  try {
    if (run(Case(*smaller.call), smaller).status != Status::kFailed) return std::nullopt;
    return smaller;
  } catch (const support::OutOfTime&) {
    return failure;
  }
}

Failure Examiner::shrink(const Failure& failure, const IsCovered& is_covered) {
  if (!can_shrink(*failure.call)) return failure;
  const auto is_alike = [&](const Failure& smaller) {
    return Symptom::of(smaller.fault, failure.input) == Symptom::of(failure.fault, failure.input);
  };
  std::optional<Failure> smaller = shrink_once(failure, is_covered, /*in_full=*/false);
  // The quick runs may have led to a case that really passes, or to a crash on another line.
  if (!smaller || (!is_alike(*smaller) && without_symbols_))
    smaller = shrink_once(failure, is_covered, /*in_full=*/true);
  return smaller && is_alike(*smaller) ? *smaller : failure;
}

Diagnosis Examiner::diagnose_steady(const Failure& plainest, const IsCovered& is_covered) {
  Failure smallest = shrink(plainest, is_covered);
  // The smaller case may fail only because of state that the shrinker's many calls have left.
  if (!fails_afresh(smallest) && fails_afresh(plainest)) smallest = plainest;
  if (!ends_worker(smallest) && !fails_every_time(smallest)) return diagnose_intermittent(smallest);
  const harness::Experiments experiments{.run =
                                             [&](const Case& call) {
                                               // A call of another size might go to another kernel,
                                               // which says nothing of this one.
                                               Case forced = call;
                                               if (forced.conditions.variant.empty())
                                                 forced.conditions.variant = smallest.variant;
                                               return shows_again(forced, smallest,
                                                                  /*in_full=*/false);
                                             },
                                         .is_late = [&] { return is_past(end_); },
                                         .is_failing_slow = ends_worker(smallest)};
  harness::Needs needs =
      find_needs(*smallest.call, Observation::of(smallest).features, experiments);
  return {smallest, cause_of(smallest, std::move(needs)), !is_past(end_)};
}

Examiner::Rate Examiner::measure_rate(const Failure& failure, support::Clock::time_point end,
                                      int64_t most_runs) {
  Rate rate;
  while (rate.failures < kFailuresForARate && rate.runs < most_runs && !is_past(end)) {
    const auto [outcome, again] = attempt(*failure.call, failure, /*in_full=*/false);
    if (outcome == Outcome::kUnknown) break;
    ++rate.runs;
    if (again && again->fault.kind == failure.fault.kind) ++rate.failures;
  }
  return rate;
}

// Runs the call until it does not pass. Returns kPasses only if it has passed `times` times.
Examiner::Attempt Examiner::repeat(const Case& call, const Failure& original, int64_t times,
                                   support::Clock::time_point end) {
  for (; times > 0; --times) {
    if (is_past(end)) return {Outcome::kUnknown};
    Attempt again = attempt(call, original, /*in_full=*/true);
    if (again.outcome != Outcome::kPasses) return again;
  }
  return {Outcome::kPasses};
}

// Looks for an earlier call whose state makes this one fail. Within one worker such a call fails
// every time or never, which tells it from a fault that comes by chance.
std::optional<Diagnosis> Examiner::diagnose_state(const Failure& failure) {
  constexpr int64_t kRunsToTellChance = 300;
  const auto support = runner_.backend().supports.find(failure.op);
  if (support == runner_.backend().supports.end() || !can_shrink(*failure.call))
    return std::nullopt;
  runner_.stop();
  const Rate rate = measure_rate(failure, after_share(0.1), kRunsToTellChance);
  if (rate.failures > 0 && rate.failures < rate.runs - 1) return std::nullopt;
  const support::Clock::time_point end = after_share(0.7);
  const std::optional<FailingSequence> sequence =
      find_earlier_call(failure, support->second, [&](const Case& call) {
        return is_past(end) ? std::nullopt : attempt_afresh(call, failure).failure;
      });
  if (!sequence) return std::nullopt;
  Cause cause = cause_of(sequence->failure, {});
  cause.is_intermittent = true;
  cause.earlier_call = sequence->need;
  return Diagnosis{sequence->failure, cause};
}

Diagnosis Examiner::diagnose_intermittent(const Failure& failure) {
  if (std::optional<Diagnosis> diagnosis = diagnose_state(failure)) return *std::move(diagnosis);
  Failure best = failure;
  Rate rate = measure_rate(best, after_share(0.25));
  const auto runs_for = [&](int64_t failures) { return failures * rate.runs / rate.failures + 1; };

  if (rate.failures > 0 && can_shrink(*best.call)) {
    Failure smaller = best;
    const support::Clock::time_point end = after_share(0.4);
    const auto still_fails = [&](const Case& candidate) {
      const std::optional<Failure> again = repeat(candidate, failure, runs_for(4), end).failure;
      if (!again || again->fault.what != failure.fault.what) return false;
      smaller = *again;
      if (failure.fault.kind == Kind::kHang) smaller.fault = failure.fault;
      return true;
    };
    harness::shrink(*best.call, still_fails, end);
    // A smaller case is of no use if it fails much more rarely.
    const Rate smaller_rate = measure_rate(smaller, after_share(0.5));
    if (smaller_rate.failures > 0 &&
        4 * smaller_rate.failures * rate.runs >= rate.failures * smaller_rate.runs) {
      best = smaller;
      rate = smaller_rate;
    }
  }

  harness::Needs needs;
  const std::vector<Case> plainer = with_fewer_layouts(*best.call);
  const bool needs_layout =
      rate.failures == kFailuresForARate && !plainer.empty() &&
      repeat(plainer.front(), best, runs_for(kFailuresMissedForAProof), end_).outcome ==
          Outcome::kPasses;
  if (needs_layout) {
    needs = layout_needs(
        presumed_needs(*best.call, Observation::of(best).features, /*is_shrunk=*/true));
  }
  Cause cause = cause_of(best, needs);
  cause.is_intermittent = true;
  cause.reruns = rate.runs;
  cause.failed_reruns = rate.failures;
  return {best, cause};
}

}  // namespace kvassay::campaign
