// Examines a failure by rerunning it, shrinking it, and probing for what it needs in order to fail.
#pragma once

#include <functional>
#include <optional>

#include "campaign/findings/cause.h"
#include "campaign/workers/case_runner.h"
#include "harness/shrinking/probing.h"

namespace kvassay::campaign {

struct ExaminationTimes {
  double time = 60;     // For all the experiments on one failure, in seconds.
  double timeout = 20;  // For one run of a case.
};

// A failure with its smallest case, and what was learnt about it.
struct Diagnosis {
  Failure failure;
  Cause cause;
  bool is_complete = true;  // False if the time ran out, so that some needs are only presumed.
};

// Only run() and rerun() throw OutOfTime. When the time is up, the others return what they have
// found so far.
class Examiner {
 public:
  // Whether a failure is one that another finding accounts for.
  using IsCovered = std::function<bool(const Failure&)>;

  Examiner(CaseRunner& runner, ExaminationTimes times);

  // Starts the clock for the next failure.
  void begin();

  // Runs a case with the whole timeout and a full crash report, and sets `failure` if it fails.
  // Throws OutOfTime.
  harness::Verdict run(const harness::Case& call, Failure& failure);
  // Returns nothing if the case does not fail this time. Throws OutOfTime.
  std::optional<Failure> rerun(const Failure& failure);
  // `rival` is an intermittent fault that may explain the failure. The more often that one shows,
  // the more reruns it takes to rule it out.
  bool fails_every_time(const Failure& failure, const Cause* rival = nullptr);

  // Whether the case also fails in a new worker, where no earlier call can have left any state.
  bool fails_afresh(const Failure& failure);
  // Strips a failure of what it does not need in order to fail: other calls of its sequence, its
  // `expect`, and odd layouts. That can change how the fault looks, so any failure is accepted
  // unless `keeps_symptom` is set.
  Failure plainest(Failure failure, bool keeps_symptom = false);
  // Returns the smallest case found that has the same symptom. It avoids cases for which
  // `is_covered` is true, so that it does not drift to a known fault.
  Failure shrink(const Failure& failure, const IsCovered& is_covered = {});

  Diagnosis diagnose_steady(const Failure& plainest, const IsCovered& is_covered);
  Diagnosis diagnose_intermittent(const Failure& failure);

 private:
  static constexpr int64_t kMostReruns = 20'000;

  struct Rate {
    int64_t runs = 0;
    int64_t failures = 0;
  };
  struct Attempt {
    harness::Outcome outcome;
    std::optional<Failure> failure = {};
  };

  support::Clock::time_point after_share(double share) const;
  // Runs a variation of the original failure's call. Without `in_full` the run is many times
  // quicker, but a crash names no source line, and a result may fail against bounds that are not
  // yet final.
  Attempt attempt(const harness::Case& call, const Failure& original, bool in_full);
  harness::Outcome shows_again(const harness::Case& call, const Failure& original, bool in_full);
  // Returns nothing if the shrunk case passes when it is run in full.
  std::optional<Failure> shrink_once(const Failure& failure, const IsCovered& is_covered,
                                     bool in_full);

  Attempt attempt_afresh(const harness::Case& call, const Failure& original);
  std::optional<Diagnosis> diagnose_state(const Failure& failure);
  Rate measure_rate(const Failure& failure, support::Clock::time_point end,
                    int64_t most_runs = kMostReruns);
  Attempt repeat(const harness::Case& call, const Failure& original, int64_t times,
                 support::Clock::time_point end);

  CaseRunner& runner_;
  // A runner whose sanitizers do not name source lines. Naming them is most of what a crash costs
  // on the emulator, so most runs use this one.
  std::optional<CaseRunner> without_symbols_;
  ExaminationTimes times_;
  support::Clock::time_point end_;
  // Whether the reruns of a hang must allow a new worker time to compile. Unset until one rerun has
  // been tried.
  std::optional<bool> hangs_wait_for_compilers_;
};

}  // namespace kvassay::campaign
