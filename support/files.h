// Loads and saves the files of a command. A failure throws CannotRun, and names the path.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace kvassay::support {

std::string load(const std::filesystem::path& path);
// Also makes the file's folder. The file is replaced in one step, and outlasts a power cut.
void save(const std::filesystem::path& path, std::string_view text);

// Like load() and save(), for a file that has its own reader or writer, which may throw FileError.
void load_with(const std::filesystem::path& path, const std::function<void()>& read);
void save_with(const std::filesystem::path& path, const std::function<void()>& write);

}  // namespace kvassay::support
