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

// Only the two functions that say so throw OutOfTime. The others give what they have by then.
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
  // Nothing if the case does not fail this time. Throws OutOfTime.
  std::optional<Failure> rerun(const Failure& failure);
  // `rival` is an intermittent fault that may explain the failure. The more often that one shows,
  // the more reruns it takes to rule it out.
  bool fails_every_time(const Failure& failure, const Cause* rival = nullptr);

  // Whether it fails in a new worker too, where no earlier call can have left any state.
  bool fails_afresh(const Failure& failure);
  // The failure without what it shows no need of: other calls of its sequence, an expectation, and
  // odd layouts. These can change how a fault looks, so any failure counts unless `keeps_symptom`.
  Failure plainest(Failure failure, bool keeps_symptom = false);
  // The smallest case found with the same symptom. It never steps onto a case that `is_covered`.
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
  // Unless it is `in_full`, a crash names no source line, and a result may fail by bounds that are
  // not yet final. That is many times quicker.
  Attempt attempt(const harness::Case& call, const Failure& original, bool in_full);
  harness::Outcome shows_again(const harness::Case& call, const Failure& original, bool in_full);
  // Nothing if the case that it ends on passes when it is run in full.
  std::optional<Failure> shrink_once(const Failure& failure, const IsCovered& is_covered,
                                     bool in_full);

  Attempt attempt_afresh(const harness::Case& call, const Failure& original);
  std::optional<Diagnosis> diagnose_state(const Failure& failure);
  Rate measure_rate(const Failure& failure, support::Clock::time_point end,
                    int64_t most_runs = kMostReruns);
  Attempt repeat(const harness::Case& call, const Failure& original, int64_t times,
                 support::Clock::time_point end);

  CaseRunner& runner_;
  // Naming source lines is most of what a crash on the emulator costs, so most runs go without.
  std::optional<CaseRunner> without_symbols_;
  ExaminationTimes times_;
  support::Clock::time_point end_;
  // Whether the reruns of a hang wait for a new worker to compile. Unset until one has been tried.
  std::optional<bool> hangs_wait_for_compilers_;
};

}  // namespace kvassay::campaign
