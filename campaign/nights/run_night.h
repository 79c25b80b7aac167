// The commands that run a night, and those that tend its state.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "campaign/exit_status.h"
#include "harness/files/case_file.h"

namespace kvassay::cli {

inline constexpr std::array<std::string_view, 5> kSkippableStages{
    "corpus", "properties", "sanitizer", "benchmarks", "fuzzing"};

struct Folders {
  std::string state_or_default() const;  // Throws CannotRun.

  std::string out;
  std::string state;
};

struct NightlyOptions {
  std::string command;  // How the user runs kvassay, ready for a shell.
  std::string version;
  double time = 3600;
  Folders folders;
  int64_t shard = 1;
  int64_t shards = 0;  // 0 if the run is no shard.
  std::vector<std::string> backends;
  std::string plugin;
  std::vector<std::string> ops;
  std::vector<std::string> corpus;  // Beside the one that is shipped.
  std::vector<std::string> skipped;
  std::string label;
  std::optional<uint64_t> seed;
  int jobs = 0;
  int gpus = 0;  // The fewest that must be tested.
  int64_t max_memory = harness::kDefaultMaxMemory;
  int64_t worker_memory = 0;
  double timeout = 20;
  std::string peer;
  double threshold_percent = 5;
  bool renews_baseline = false;
  bool is_quiet = false;
};
ExitStatus run_nightly(const NightlyOptions& options);

struct MergeOptions {
  std::string command;
  std::vector<std::string> shard_folders;
  Folders folders;
  int64_t shards = 0;  // 0 to go by the shards themselves.
};
ExitStatus run_merge(const MergeOptions& options);
// Sets aside the reports in its --out folder. Throws CannotRun if that is one of the shards.
void withdraw_merged_reports(const MergeOptions& options);
ExitStatus run_report(const std::string& folder);

struct FindingOptions {
  std::string state;
  std::string id;  // Or the start of just one.
  std::string reason;
  std::string corpus = "corpus";
  std::string name;
  bool lists_fixed = false;
};
void list_findings(const FindingOptions& options);
void mute_finding(const FindingOptions& options);  // With no reason, it unmutes.
void promote_finding(const FindingOptions& options);

struct DropOptions {
  std::string state;
  std::string part;  // Empty to list the parts that can be dropped.
};
void drop_part(const DropOptions& options);

}  // namespace kvassay::cli
