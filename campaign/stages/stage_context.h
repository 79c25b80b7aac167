// One run of `nightly`: what its stages share, and the stages.
#pragma once

#include <list>
#include <map>

#include "campaign/findings/triage.h"
#include "campaign/fuzzing/input_pool.h"
#include "campaign/nights/run_night.h"
#include "campaign/state/state_folder.h"
#include "campaign/workers/parallel_runs.h"

namespace kvassay::cli {

// A backend, with all of its workers.
struct Lane {
  const Backend& backend() const { return workers.front(); }
  int64_t gpus() const { return backend().runs_on == "cuda" ? std::ssize(workers) : 0; }
  void note_reached(const std::vector<uint32_t>& features);
  // Calls `work` with each index below `count`, on all workers at once.
  void share_out(size_t count, const std::function<void(size_t, const Backend&)>& work) const;

  std::string name;
  std::vector<Backend> workers;  // One for each job.
  std::vector<const harness::Op*> ops = {};
  ByName<Triage> triages = {};        // Tonight's failures by sanitizer, most of them under "".
  std::vector<Record> returned = {};  // The fixed findings whose cases fail again tonight.
  std::set<std::string> ops_replayed = {};                // Those of which a case file has run.
  std::vector<std::filesystem::path> saved_inputs = {};   // As the run began.
  ByName<std::set<std::filesystem::path>> replayed = {};  // By sanitizer.
  std::map<const harness::Op*, InputPool> pools = {};
  std::vector<bool> edges_reached = {};
  std::string edge_places = {};
};

// The lanes that the options ask for. Notes those that are left out. Throws CannotRun.
std::list<Lane> open_lanes(const NightlyOptions& options, Night& night);

struct Shift {
  // Runs a stage, times it, and turns its breakdown into a gap.
  void run_stage(std::string name, std::string backend, const std::function<void(Stage&)>& work);
  void say(std::string_view news) const;
  void add_gap(Gap gap);
  // For a stage that takes a sample each night: lists how many of its items were not reached. An
  // empty sample is a breakdown.
  void note_shortfall(const Stage& stage, int64_t wanted, std::string_view noun);
  // A failing case is on disk from this moment, in case the run is killed.
  void add_failure(Lane& lane, Failure failure, const std::string& sanitizer = "");
  // Notes a pending case that this night speaks for.
  void settle(const std::filesystem::path& file);

  // The end of a stage that may take this share of the time that is left for testing.
  Deadline allow(double share) const;
  // A stage may overrun its share until this, so that a short night gets one result from it.
  Deadline for_first_result(Deadline share) const;
  // What is held back at the end, to examine the findings so far and to check their commands.
  double seconds_for_findings() const;
  bool skips(std::string_view stage) const;  // Because --skip names it.
  bool is_in_shard(size_t index) const;
  ReplayPlan replay_plan(Deadline deadline, const std::string& sanitizer = "") const;
  int64_t finding_count() const;  // Of the new ones.
  Scope& scope() { return night.runs.front().scope; }

  const NightlyOptions& options;
  Deadline end;
  StateFolder state;
  History history;  // As the run began.
  Night night;
  std::list<Lane> lanes;
  std::string scratch = {};
  uint64_t seed = 0;
};

// Names the lanes, and enters in the night's scope what they were asked for and what they have.
void enter_lanes(Shift& shift);

// The stages, in their order.
void recheck_findings(Shift& shift, Lane& lane, Deadline deadline);
void replay_corpus(Shift& shift, Lane& lane);
void replay_pending(Shift& shift, Lane& lane);
void replay_inputs(Shift& shift, Lane& lane, Deadline deadline);
void run_properties(Shift& shift, Lane& lane, Deadline deadline);
void run_sanitizers(Shift& shift, Lane& lane, Deadline deadline);
void run_benchmarks(Shift& shift, Deadline deadline);
void fuzz_in_turns(Shift& shift);
void examine_findings(Shift& shift);
void doubt_unreplayed_cases(Shift& shift, const Lane& lane);

// Nothing if the property had no time to end. `params` is RapidCheck's.
std::optional<NightFinding> check_property(const Shift& shift, const Lane& lane,
                                           const std::string& name, const std::string& params,
                                           Deadline deadline);

// The failure that a replay of `call` has shown.
Failure failure_of(harness::Case call, Replayed result);
std::string why_time_is_up();  // A clause for a gap.

}  // namespace kvassay::cli
