// Reads and writes a night's summary.json and a state's history.json, as docs/nightly.md describes
// them. Neither holds the cases, which lie in files of their own.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "campaign/state/history.h"

namespace kvassay::campaign {

inline constexpr std::string_view kNightFormat = "kvassay-nightly/1";
inline constexpr std::string_view kStateFormat = "kvassay-state/1";

// These paths are relative to the folder of the summary.json or history.json that names them.
std::string case_file_in_night(const Record& record);
std::string case_file_in_state(const Record& record);

// Reads the file at such a relative path. Returns an empty string if there is no such file.
using FileReader = std::function<std::string(const std::string& path)>;

// The readers throw FileError.
std::string write_night(const NightSummary& night);
NightSummary read_night(std::string_view bytes, const FileReader& read_beside);
std::string write_history(const History& history);
History read_history(std::string_view bytes, const FileReader& read_beside);

}  // namespace kvassay::campaign
