// Finds the case files among the paths that a user has named.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kvassay::campaign {

// Returns, in order, each path that is not a folder, and the .json files under each folder. Throws
// CannotRun.
std::vector<std::filesystem::path> find_cases(const std::vector<std::string>& paths);

}  // namespace kvassay::campaign
