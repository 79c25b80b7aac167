#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kvassay::cli {

// Each path that is no folder, and the .json files under each that is, in order. Throws CannotRun.
std::vector<std::filesystem::path> find_cases(const std::vector<std::string>& paths);

}  // namespace kvassay::cli
