#include "fuzz/line_table.h"

#include <charconv>
#include <cstring>
#include <string_view>

namespace kvassay::fuzz {

void LineTable::add(const std::string& line, bool has_run) {
  if (line.size() >= entries_.front().line.size()) return;
  const size_t first = std::hash<std::string>()(line);
  for (size_t tries = 0; tries < entries_.size(); ++tries) {
    Entry& entry = entries_.at((first + tries) % entries_.size());
    if (!entry.is_used) line.copy(entry.line.data(), line.size());
    entry.is_used = true;
    if (std::strncmp(entry.line.data(), line.c_str(), entry.line.size()) != 0) continue;
    if (has_run) entry.has_run = true;
    return;
  }
}

void LineTable::add_to(std::map<std::string, std::map<int64_t, bool>>& by_file) const {
  for (const Entry& entry : entries_) {
    if (!entry.is_used) continue;
    const std::string_view line(entry.line.data(), strnlen(entry.line.data(), entry.line.size()));
    const size_t colon = line.rfind(':');
    int64_t number = 0;
    std::from_chars(line.data() + colon + 1, line.data() + line.size(), number);
    by_file[std::string(line.substr(0, colon))][number] |= entry.has_run;
  }
}

}  // namespace kvassay::fuzz
