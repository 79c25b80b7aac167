// Carries out `kvassay merge`, which joins the shards of a night and judges them together.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "campaign/state/state_folder.h"

namespace kvassay::campaign {

struct MergeOptions {
  std::string command;
  std::vector<std::string> shard_folders;
  NightFolders folders;
  int64_t shards = 0;  // If this is 0, the number is taken from the shards themselves.
};
ExitStatus run_merge(const MergeOptions& options);
// Sets aside the old reports in the --out folder. Throws CannotRun if that folder is one of the
// shards.
void withdraw_merged_reports(const MergeOptions& options);

}  // namespace kvassay::campaign
