#include "campaign/state/state_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "campaign/cases/case_storage.h"
#include "campaign/state/json_files.h"
#include "support/file_error.h"
#include "support/files.h"
#include "support/folder_lock.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHistoryFile = "history.json";
constexpr support::Seconds kPatience(60);

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_draft(const fs::path& path) { return path.extension() == ".tmp"; }

bool holds_other_files(const fs::path& folder) {
  std::error_code absent;
  return std::ranges::any_of(fs::directory_iterator(folder, absent), [](const auto& entry) {
    const std::string name = entry.path().filename();
    return !name.starts_with('.') && name != "lost+found" && !is_draft(name);
  });
}

// Removes the temporary files that killed runs have left. A live run keeps its own only briefly.
void remove_old_drafts(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> drafts;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path kind = entry->path().stem().stem().extension();
    if (is_draft(*entry) && (kind == ".json" || kind == ".safetensors")) drafts.push_back(*entry);
  }
  for (const fs::path& draft : drafts) {
    const fs::file_time_type written = fs::last_write_time(draft, error);
    if (!error && written < fs::file_time_type::clock::now() - std::chrono::hours(1))
      fs::remove(draft, error);
  }
}

// The first release did not record what its nights ran, but its saved inputs show that.
void expect_what_has_saved_inputs(const fs::path& state, const std::string& backend,
                                  History& history) {
  std::error_code absent;
  for (const fs::path& op : fs::directory_iterator(state / inputs_folder(backend, ""), absent)) {
    history.expected.try_emplace(backend, history.last_night());
    history.expected.try_emplace(op_part(backend, op.filename().string()), history.last_night());
  }
}

}  // namespace

std::string NightFolders::state_or_default() const {
  std::error_code absent;
  if (fs::equivalent(out, state, absent))
    throw support::CannotRun("--state and --out must be two folders");
  return state.empty() ? out + "/state" : state;
}

StateFolder StateFolder::open_or_create(const fs::path& path) {
  // The checks are in this order because another run may be making this a state folder just now.
  if (holds_other_files(path) && !is_there(path / kHistoryFile)) {
    throw support::CannotRun(fmt::format("{} is no state folder: it holds other files, and no {}",
                                         path.string(), kHistoryFile));
  }
  const support::FolderLock lock(path, kPatience);
  if (!is_there(path / kHistoryFile)) support::save(path / kHistoryFile, write_history({}));
  remove_old_drafts(path);
  return StateFolder(path);
}

StateFolder StateFolder::open(const fs::path& path) {
  for (const fs::path& folder : {path, path / "state"}) {
    if (is_there(folder / kHistoryFile)) return StateFolder(folder);
  }
  throw support::CannotRun(
      fmt::format("{} is no state folder: it has no {}", path.string(), kHistoryFile));
}

History StateFolder::read() const {
  // A user who may only read the folder cannot lock it.
  if (access(path_.c_str(), W_OK) != 0) return read_unlocked();
  const support::FolderLock lock(path_, kPatience);
  return read_unlocked();
}

History StateFolder::read_unlocked() const {
  const fs::path file = path_ / kHistoryFile;
  try {
    History history = read_history(support::load(file), [&](const std::string& name) {
      return is_there(path_ / name) ? load_case_text(path_ / name) : "";
    });
    if (history.is_from_first_release) {
      // These are the backends on which that release saved inputs.
      for (const char* backend : {"cuda", "emulator"})
        expect_what_has_saved_inputs(path_, backend, history);
      for (const KnownPlugin& plugin : history.plugins)
        expect_what_has_saved_inputs(path_, plugin.name, history);
    }
    return history;
  } catch (const support::FileError& error) {
    throw support::CannotRun(
        fmt::format("{} {}\nIt has been left as it is.", file.string(), error.what()));
  }
}

void StateFolder::update(const std::function<void(History&)>& change) const {
  const support::FolderLock lock(path_, kPatience);
  History history = read_unlocked();
  change(history);
  std::set<fs::path> cases;
  for (const Record& record : history.records) {
    if (record.case_text.empty()) continue;
    const fs::path file = *cases.insert(path_ / case_file_in_state(record)).first;
    if (!is_there(file)) save_case_text(file, record.case_text);
  }
  support::save(path_ / kHistoryFile, write_history(history));
  for (const fs::path& file : cases_in(path_ / "cases")) {
    if (is_named_by_digest(file) && !cases.contains(file)) remove_case(file);
  }
}

KnownPlugin StateFolder::identify_plugin(const std::string& argument,
                                         const std::string& loaded_as) const {
  KnownPlugin plugin = locate_plugin(argument, loaded_as, path_);
  const std::vector<KnownPlugin> known = read().plugins;
  plugin.name = name_of(plugin, known);
  if (std::ranges::count(known, plugin.name, &KnownPlugin::name) > 0) return plugin;
  update([&](History& history) {
    plugin.name = name_of(plugin, history.plugins);
    remember(plugin, history.plugins);
    expect_what_has_saved_inputs(path_, plugin.name, history);
  });
  return plugin;
}

fs::path StateFolder::pending(std::string_view backend) const {
  return path_ / "pending" / support::slug(backend);
}

// This lists the folder and builds no path from `names`, which may come from a damaged file.
void StateFolder::remove_pending(const std::set<std::string>& names) const {
  std::error_code gone_already;
  for (const fs::path& backend : fs::directory_iterator(path_ / "pending", gone_already)) {
    for (const fs::path& file : cases_in(backend)) {
      if (names.contains(backend.filename() / file.filename())) remove_case(file);
    }
  }
}

fs::path inputs_folder(std::string_view backend, std::string_view op) {
  return fs::path("inputs") / support::slug(backend) / op;
}

std::vector<fs::path> cases_in(const fs::path& folder) {
  std::vector<fs::path> cases;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    const fs::path& path = entry.path();
    if (path.extension() == ".json" && !path.filename().native().starts_with('.') &&
        entry.is_regular_file(absent))
      cases.push_back(path);
  }
  std::ranges::sort(cases);
  return cases;
}

}  // namespace kvassay::campaign
