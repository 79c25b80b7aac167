#include "campaign/cases/case_paths.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <set>

#include "support/cannot_run.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

bool is_case(const fs::directory_entry& entry) {
  const fs::path& path = entry.path();
  const bool is_fuzz_summary =
      path.filename() == "summary.json" && fs::is_directory(path.parent_path() / "findings");
  // Opening a pipe would wait for ever. A broken link stays in, so that it is reported.
  return strcasecmp(path.extension().c_str(), ".json") == 0 && !is_fuzz_summary &&
         (entry.is_regular_file() || !entry.exists());
}

std::vector<fs::path> cases_under(const fs::path& folder) {
  std::vector<fs::path> cases;
  try {
    std::set<fs::path> visited{fs::canonical(folder)};
    for (fs::recursive_directory_iterator
             entry(folder, fs::directory_options::follow_directory_symlink),
         end;
         entry != end; ++entry) {
      // Editors and archivers leave hidden files beside the real ones.
      const bool is_hidden = entry->path().filename().native().starts_with('.');
      if (is_hidden || (entry->is_directory() && !visited.insert(fs::canonical(*entry)).second)) {
        entry.disable_recursion_pending();
      } else if (is_case(*entry)) {
        cases.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw support::CannotRun(
        fmt::format("{}: cannot list it all: {}", folder.string(), error.code().message()));
  }
  if (cases.empty())
    throw support::CannotRun(folder.string() + ": the folder holds no .json files");
  std::ranges::sort(cases);
  return cases;
}

}  // namespace

std::vector<fs::path> find_cases(const std::vector<std::string>& paths) {
  std::vector<fs::path> cases;
  for (const std::string& path : paths) {
    std::error_code left_to_the_reader;
    if (fs::is_directory(path, left_to_the_reader)) {
      std::ranges::move(cases_under(path), std::back_inserter(cases));
    } else {
      cases.emplace_back(path);
    }
  }
  return cases;
}

}  // namespace kvassay::campaign
