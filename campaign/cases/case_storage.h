// Whole files. A failure throws CannotRun, and names the path.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kvassay::cli {

std::string load(const std::filesystem::path& path);
// Makes the folder too. The file is replaced in one step, and outlasts a power cut.
void save(const std::filesystem::path& path, std::string_view text);

// The same for the text that write_case() returns. On disk, the case's large tensors go into a
// safetensors file beside `path`, and loading puts them back into the text.
void save_case_text(const std::filesystem::path& path, std::string_view text);
std::string load_case_text(const std::filesystem::path& path);
void remove_case(const std::filesystem::path& path);  // Ignores a failure.

// Sixteen hex digits, which name a file by what it holds.
std::string digest(std::string_view text);
bool is_named_by_digest(const std::filesystem::path& path);

}  // namespace kvassay::cli
