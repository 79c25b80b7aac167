// Gives the stages of a night their shares of the time, and one place to record their results.
#pragma once

#include <list>

#include "campaign/stages/backend_under_test.h"
#include "campaign/state/state_folder.h"
#include "campaign/workers/parallel_runs.h"

namespace kvassay::campaign {

// What the stages of one run of `nightly` share. The run is a whole night, or one shard of it.
struct StageContext {
  // Gives each backend its name in the state folder, and records in the night's scope what the
  // backend was asked for and what it has.
  void enter_backends();

  // Runs a stage and times it. If the stage throws, the night gets a gap.
  void run_stage(std::string name, std::string backend, const std::function<void(Stage&)>& work);
  void say(std::string_view news) const;
  void add_gap(Gap gap);
  // For a stage that need not get through all of its `wanted` items each night: adds a gap that
  // says how many were not reached. If none was reached, the gap is a breakdown.
  void note_shortfall(const Stage& stage, int64_t wanted, std::string_view noun);
  // Records a failure. The first of its kind is saved to disk at once, in case the run is killed.
  void add_failure(BackendUnderTest& tested, Failure failure, const std::string& sanitizer = "");
  // Notes that this night has a result for a pending case, whose file can then be removed.
  void settle(const std::filesystem::path& file);

  // Returns the deadline for a stage that may take this share of the remaining testing time.
  support::Deadline allow(double share) const;
  // Returns a later deadline, up to which a stage may overrun its `share` until it has one result.
  // That keeps a short night from getting none.
  support::Deadline for_first_result(support::Deadline share) const;
  // The time that is reserved at the end, to examine the findings so far and check their commands.
  double seconds_for_findings() const;
  bool skips(std::string_view stage) const;  // Whether --skip names the stage.
  bool is_in_shard(size_t index) const;
  RunPlan run_plan(support::Deadline deadline, const std::string& sanitizer = "") const;
  int64_t finding_count() const;  // Counts only the new findings.
  Scope& scope() { return night.runs.front().scope; }

  const NightOptions& options;
  support::Deadline end;
  StateFolder state;
  History history;  // As it was when the run began.
  NightSummary night;
  std::list<BackendUnderTest> backends;
  std::string scratch = {};
  uint64_t seed = 0;
};

// Describes the failure that a run of `call` has shown.
Failure failure_of(harness::Case call, CaseResult result);
std::string why_time_is_up();  // Returns the reason for a gap: an interrupt, or lack of time.

}  // namespace kvassay::campaign
