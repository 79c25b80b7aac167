// Reads and writes whole files, and converts their bytes to valid UTF-8.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace kvassay::support {

inline constexpr int64_t kMaxFileBytes = int64_t{256} << 20;

// Both throw FileError. A write replaces the file atomically, so that no reader sees half of it.
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view text);
// Like write_file(), but the file also survives a power cut.
void write_file_durably(const std::filesystem::path& path, std::string_view text);

// Converts UTF-8 or UTF-16, with or without a byte-order mark, to UTF-8 without one. Throws
// FileError.
std::string to_utf8(std::string_view bytes);

// `text` made safe for a terminal: control characters other than line ends, and bytes that are not
// UTF-8, are escaped.
std::string printable(std::string_view text);

}  // namespace kvassay::support
