// The folder that gets a night's reports.
#pragma once

#include <filesystem>

#include "campaign/exit_status.h"
#include "campaign/state/state_folder.h"
#include "support/folder_lock.h"

namespace kvassay::cli {

// All of it throws CannotRun.
class NightFolder {
 public:
  explicit NightFolder(const std::filesystem::path& path);  // Keeps other runs out.

  // Adds ".old" to the names of the last night's reports, so that they cannot pass for this run's
  // if it is refused or dies. They are deleted when the next reports are saved.
  void set_reports_aside() const;
  void save_reports(const Night& night) const;

  enum class Entry : uint8_t { kRecorded, kLeftToMerge };
  // Judges the night, saves its findings and reports, enters it in the state, and prints it. Gives
  // false, and makes that a gap of the night, if any of it could not be saved.
  bool conclude(Night& night, const StateFolder& state, Entry entry) const;

  const std::filesystem::path& path() const { return path_; }

 private:
  void publish(Night& night) const;

  std::filesystem::path path_;
  FolderLock lock_;
};

bool holds_night(const std::filesystem::path& folder);
Night load_night(const std::filesystem::path& folder);
// Sets aside the reports of the night that the folder holds, if it holds one. Throws CannotRun, and
// changes nothing, if another run is using the folder.
void withdraw_reports(const std::filesystem::path& folder);

}  // namespace kvassay::cli
