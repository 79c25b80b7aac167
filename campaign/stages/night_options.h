// Holds the options of `kvassay nightly`.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "campaign/state/state_folder.h"
#include "harness/files/case_file.h"

namespace kvassay::campaign {

inline constexpr std::array<std::string_view, 5> kSkippableStages{
    "corpus", "properties", "sanitizer", "benchmarks", "fuzzing"};

struct NightOptions {
  std::string command;  // How the user runs kvassay, ready for a shell.
  std::string version;
  double time = 3600;
  NightFolders folders;
  int64_t shard = 1;
  int64_t shards = 0;  // 0 if the run is not a shard.
  std::vector<std::string> backends;
  std::string plugin;
  std::string ptx_arch;
  std::vector<std::string> ops;
  std::vector<std::string> corpus;  // In addition to the corpus that ships with kvassay.
  std::vector<std::string> skipped;
  std::string label;
  std::optional<uint64_t> seed;
  int jobs = 0;
  int gpus = 0;  // The fewest GPUs that must be tested.
  int64_t max_memory = harness::kDefaultMaxMemory;
  int64_t worker_memory = 0;
  double timeout = 20;
  std::string peer;
  double threshold_percent = 5;
  bool renews_baseline = false;
  bool is_quiet = false;
};

}  // namespace kvassay::campaign
