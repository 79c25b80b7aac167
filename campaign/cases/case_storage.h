// Loads and saves case files for a command. A failure throws CannotRun, and names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace kvassay::harness {
struct Case;
}

namespace kvassay::campaign {

harness::Case load_case(const std::string& path, int64_t max_memory);

// These two work on the text that write_case() returns. Saving moves the case's large tensors into
// a safetensors file beside `path`, and loading puts them back into the text.
void save_case_text(const std::filesystem::path& path, std::string_view text);
std::string load_case_text(const std::filesystem::path& path);
void remove_case(const std::filesystem::path& path);  // Ignores a failure.

// Sixteen hex digits that depend only on `text`, for naming a file by its contents.
std::string digest(std::string_view text);
bool is_named_by_digest(const std::filesystem::path& path);

}  // namespace kvassay::campaign
