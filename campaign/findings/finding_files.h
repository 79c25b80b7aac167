// Writes the files that one run of `fuzz` leaves in its findings/ folder.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "campaign/findings/finding.h"

namespace kvassay::campaign {

// Files that the folder already holds are left alone. Each function throws CannotRun.
class FindingFiles {
 public:
  // `replay_command` is the start of the command. Each finding's flags and file are appended to it.
  FindingFiles(std::filesystem::path folder, std::string replay_command, double timeout)
      : folder_(std::move(folder)), replay_command_(std::move(replay_command)), timeout_(timeout) {}

  // Saves a failure that has not been examined yet, in case the run is killed. Returns its file's
  // path.
  std::filesystem::path save_for_now(const Failure& failure);
  // Saves the cases and logs of all findings, and sets their files and replay commands. This
  // replaces everything that the run has saved before.
  void save_all(std::vector<Finding>& findings);

  static void save_log(const Finding& finding);
  static void save_script(Finding& finding, std::string_view script);

 private:
  // `reusable` holds files of this run that may be replaced.
  void save_case(Finding& finding, std::set<std::filesystem::path>& reusable);

  std::filesystem::path folder_;
  std::string replay_command_;
  double timeout_;
  std::set<std::filesystem::path> saved_;
};

}  // namespace kvassay::campaign
