// Holds what one night found and measured. It is saved as summary.json, in the format
// kvassay-nightly/1.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "bench/results.h"
#include "campaign/findings/cause.h"
#include "campaign/state/case_ledger.h"
#include "campaign/state/plugin_identity.h"
#include "campaign/state/scope.h"
#include "campaign/verdict.h"
#include "harness/cases/case.h"
#include "harness/judging/verdict.h"

namespace kvassay::campaign {

using harness::ByName;

enum class Status : uint8_t { kNew, kBackAgain, kKnown, kFlaky, kFixed };
std::string_view status_name(Status status);  // "new", "back again", ...

// How a finding's check went on one night.
struct Sighting {
  bool operator==(const Sighting&) const = default;

  int64_t night = 0;
  int64_t failures = 0;
  int64_t runs = 0;
  std::set<std::string> symptoms = {};  // The symptoms that were first seen that night.
  // The case is known to pass sometimes, even if all of that night's runs failed.
  bool is_intermittent = false;
};

// A finding, followed from night to night.
struct Record {
  static constexpr std::string_view kCase = "case";
  static constexpr std::string_view kProperty = "property";
  static constexpr std::string_view kTiming = "timing";

  std::string title() const;
  harness::Fault fault() const;  // Valid only if `source` is kCase.
  void describe(const harness::Fault& fault);
  bool operator==(const Record&) const = default;

  std::string id;       // Also the stem of its files.
  std::string source;   // kCase, kProperty or kTiming.
  std::string backend;  // For a timing, the machine.
  std::string subject;  // The op, the property or the workload.
  std::string kind = {};
  std::string what = {};
  std::string cause = {};
  std::string details = {};  // The diff, in lines of text.
  std::set<std::string> symptoms = {};
  // The compute-sanitizer tool that the fault needs in order to show, if any.
  std::string sanitizer = {};
  // Further arguments for its check: the flags of `replay`, or RC_PARAMS.
  std::string arguments = {};
  std::string case_text = {};  // The text of its case file. A timing has none.
  std::string muted = {};      // Why it was muted. Empty if it is not muted.
  std::vector<Sighting> history = {};
  Cause needs = {};         // Decides which failures of cases this finding covers.
  bool is_examined = true;  // False while its needs are only presumed.
  double slowdown = 0;      // For a timing: the ratio to the baseline's time, when it was found.
};

// A record as one night saw it.
struct NightFinding {
  bool is_open() const { return status != Status::kFixed; }
  bool fails_the_run() const { return is_open() && record.muted.empty(); }

  Record record;          // Its history ends with this night, if it was checked.
  Sighting tonight = {};  // Has 0 runs if the finding was not checked tonight.
  Status status = Status::kNew;
  std::set<std::string> new_symptoms = {};  // Set only for a finding that earlier nights had seen.
  std::string replay = {};                  // A shell command.
  std::string log = {};                     // The worker's whole report.
  std::string reproducer = {};              // A Python script.
  // Notes for the reader, such as that its replay command passed.
  std::vector<std::string> caveats = {};
  std::set<std::string> failing_files = {};  // Some of the replayed case files that showed it.
};

// One run of `nightly`: the whole night, or a shard of it.
struct Run {
  std::string id;  // Ends with a dash and `shard`.
  int64_t shard = 1;
  int64_t shards = 1;
  std::string started = {};  // As 2026-01-31T02:00:00Z.
  std::string host = {};
  std::string version = {};
  std::string label = {};  // The user's --label, such as a commit.
  uint64_t seed = 0;
  double seconds = 0;
  bool interrupted = false;
  int64_t last_known_night = 0;  // The history's last night when the run began.
  Scope scope = {};
  int64_t corpus_files = 0;  // The size of the whole corpus, of which a shard replays its share.
};

struct Stage {
  void skip(const std::string& reason, int64_t count = 1);

  std::string name;  // "known findings", "corpus", "properties", "memcheck", "fuzzing", ...
  std::string backend;
  double seconds = 0;
  int64_t passed = 0;  // Cases, properties or workloads.
  int64_t failed = 0;
  int64_t skipped = 0;
  ByName<int64_t> skips = {};  // By reason. They add up to `skipped`.
};

// Something that did not run.
struct Gap {
  static Gap of_interruption() {
    return {"the rest of the night", "the run was interrupted", true};
  }
  // For a case that was still running when the night had to end.
  static Gap of_possible_hang(std::string what, double seconds);

  bool operator==(const Gap&) const = default;

  std::string what;
  std::string why;
  // A *breakdown* is something that should have run, and so makes the night incomplete.
  bool is_breakdown = false;
  // The name with which `kvassay drop` accepts this loss. Empty if it cannot.
  std::string part = {};
};

// What fuzzing did for one op, summed over all backends.
struct OpTally {
  int64_t valid = 0;
  int64_t bad_data = 0;
  int64_t refused = 0;
  double seconds = 0;  // Summed over all workers.
  int64_t gains = 0;   // Coverage features that no saved input had reached.
  int64_t saved_inputs = 0;
  ByName<int64_t> launches = {};  // By variant.
  std::set<std::string> rules_fired = {};
  std::set<std::string> rules_not_fired = {};
};

// The coverage of one source file. Only lines at which the compiled code branches or joins count.
struct FileCoverage {
  int64_t lines = 0;
  std::set<int64_t> missed = {};
};

// What is remembered of each night.
struct PastNight {
  int64_t number = 0;
  std::set<std::string> runs = {};
  std::string started = {};
  std::string label = {};
  std::string verdict = {};
  int64_t execs = 0;
  int64_t open_findings = 0;
  int64_t saved_inputs = 0;
  int64_t lines = 0;  // 0 if coverage was not measured.
  int64_t lines_reached = 0;
  std::string machine = {};     // The machine that the timings are from.
  ByName<double> timings = {};  // By workload: our kernel's microseconds, or else the reference's.
};

struct NightSummary {
  static constexpr std::string_view kClean = "clean";
  static constexpr std::string_view kFailed = "failed";          // A finding is open and not muted.
  static constexpr std::string_view kIncomplete = "incomplete";  // Something was not tested.

  Evidence evidence() const;
  ExitStatus exit_status() const { return reach_verdict(evidence()).status; }
  std::string_view verdict() const;
  std::string headline() const;  // The verdict as a sentence.
  int64_t count(Status status) const;
  int64_t open_findings() const;  // Counts all findings that are not fixed.
  int64_t execs() const;          // Cases that passed or failed, in all stages.
  int64_t rules_fired() const;
  int64_t rules_total() const;
  int64_t lines() const;
  int64_t lines_reached() const;
  double seconds() const;  // The duration of the longest run.
  bool was_interrupted() const;
  // The breakdown for something that used to run and cannot run tonight.
  Gap loss_of(const std::string& part, std::string_view why) const;

  int64_t number = 0;  // Counts from 1 within a state folder.
  std::vector<Run> runs;
  ByName<std::set<std::string>> devices;  // By backend.
  std::vector<NightFinding> findings;  // The most urgent first. Those fixed earlier are left out.
  std::vector<Stage> stages;
  std::vector<Gap> gaps;
  ByName<OpTally> ops;
  ByName<FileCoverage> coverage;  // Empty if it was not measured.
  std::optional<bench::Results> timings;
  std::optional<bench::Results> baseline;  // What `timings` were compared with.
  double threshold = 0.05;                 // The largest slowdown that is tolerated.
  std::vector<PastNight> trend;            // The latest nights, ending with this one.
  std::string state;                       // The state folder, for the commands that reports print.
  // The pending cases for which this night has results, as BACKEND/FILE.
  std::set<std::string> settled;
  std::string command;         // How the user runs kvassay, ready for a shell.
  ByName<CaseLedger> ledgers;  // Tonight's results, by ledger_name().
  std::vector<KnownPlugin> plugins;
};

inline std::string ledger_name(const std::string& backend, const std::string& sanitizer) {
  return sanitizer.empty() ? backend : backend + "/sanitizer/" + sanitizer;
}

}  // namespace kvassay::campaign
