// Manages the --out folder of a night, which gets its summary, its reports and its findings' files.
#pragma once

#include <filesystem>

#include "campaign/state/state_folder.h"
#include "support/folder_lock.h"

namespace kvassay::campaign {

// Every member function throws CannotRun.
class ReportFolder {
 public:
  explicit ReportFolder(const std::filesystem::path& path);  // Locks the folder against other runs.

  // Adds ".old" to the names of the last night's reports, so that nobody takes them for this run's
  // if it is refused or dies. They are deleted when the next reports are saved.
  void set_reports_aside() const;
  void save_reports(const NightSummary& night) const;

  enum class Entry : uint8_t { kRecorded, kLeftToMerge };
  // Judges the night, saves its findings and reports, records it in the state, and prints it. If
  // something could not be saved, this adds a gap to the night and returns false.
  bool conclude(NightSummary& night, const StateFolder& state, Entry entry) const;

  const std::filesystem::path& path() const { return path_; }

 private:
  void publish(NightSummary& night) const;

  std::filesystem::path path_;
  support::FolderLock lock_;
};

bool holds_night(const std::filesystem::path& folder);
NightSummary load_night(const std::filesystem::path& folder);
// Sets aside the reports of the night that the folder holds, if it holds one. Throws CannotRun, and
// changes nothing, if another run is using the folder.
void withdraw_reports(const std::filesystem::path& folder);

}  // namespace kvassay::campaign
