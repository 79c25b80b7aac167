#pragma once

#include <regex.h>

#include <string>

namespace kvassay::bench {

// The extended regular expression of --filter. An empty one matches every name.
class NameFilter {
 public:
  explicit NameFilter(const std::string& expression);  // Throws std::invalid_argument.
  ~NameFilter() { regfree(&pattern_); }
  NameFilter(const NameFilter&) = delete;
  NameFilter& operator=(const NameFilter&) = delete;

  bool matches(const std::string& name) const {
    return regexec(&pattern_, name.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  regex_t pattern_;
};

}  // namespace kvassay::bench
