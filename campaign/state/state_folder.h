// Manages the folder that is kept from night to night.
//
// Its history.json changes in one step and under a lock, after the files that it names have been
// written. All other files are named by a digest of their contents, and so need no lock.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "campaign/state/history.h"

namespace kvassay::campaign {

// The --out and --state options of `nightly` and `merge`.
struct NightFolders {
  std::string state_or_default() const;  // Throws CannotRun.

  std::string out;
  std::string state;
};

// Every member function throws CannotRun.
class StateFolder {
 public:
  static StateFolder open_or_create(const std::filesystem::path& path);
  // `path` may also be the folder of a night that keeps its state in the usual place.
  static StateFolder open(const std::filesystem::path& path);

  History read() const;
  // Saves what `change` leaves, unless it throws.
  void update(const std::function<void(History&)>& change) const;

  // Gives the plug-in its name in this state. A new one is entered at once, so that another plug-in
  // of the same file name cannot take that name while this night runs.
  KnownPlugin identify_plugin(const std::string& argument, const std::string& loaded_as) const;

  const std::filesystem::path& path() const { return path_; }
  // Failing cases of runs that have not yet been entered in the history.
  std::filesystem::path pending(std::string_view backend) const;
  void remove_pending(const std::set<std::string>& names) const;  // Each as BACKEND/FILE.

 private:
  explicit StateFolder(std::filesystem::path path) : path_(std::move(path)) {}

  History read_unlocked() const;

  std::filesystem::path path_;
};

// Below a state folder, or a shard's.
std::filesystem::path inputs_folder(std::string_view backend, std::string_view op);
// The case files straight in a folder, in order. None if there is no such folder.
std::vector<std::filesystem::path> cases_in(const std::filesystem::path& folder);

}  // namespace kvassay::campaign
