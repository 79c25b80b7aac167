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
  // `path` may also be a night's --out folder, if the state is in its default place there.
  static StateFolder open(const std::filesystem::path& path);

  History read() const;
  // Reads the history, calls `change` on it and saves the result. Nothing is saved if `change`
  // throws.
  void update(const std::function<void(History&)>& change) const;

  // Gives the plug-in its name in this state. A new plug-in is recorded at once, so that another
  // with the same file name cannot take that name while this night runs.
  KnownPlugin identify_plugin(const std::string& argument, const std::string& loaded_as) const;

  const std::filesystem::path& path() const { return path_; }
  // The folder for the failing cases of runs that are not yet recorded in the history.
  std::filesystem::path pending(std::string_view backend) const;
  void remove_pending(const std::set<std::string>& names) const;  // Each as BACKEND/FILE.

 private:
  explicit StateFolder(std::filesystem::path path) : path_(std::move(path)) {}

  History read_unlocked() const;

  std::filesystem::path path_;
};

// The folder of an op's saved inputs, relative to a state folder or a shard's folder.
std::filesystem::path inputs_folder(std::string_view backend, std::string_view op);
// Returns the case files directly in a folder, in order. A missing folder has none.
std::vector<std::filesystem::path> cases_in(const std::filesystem::path& folder);

}  // namespace kvassay::campaign
