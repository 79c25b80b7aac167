#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <string>

namespace kvassay::fuzz {

// The source lines of a plug-in's kernels, each with whether it has run. It has a fixed size and
// starts as zeros, so it can lie in shared memory. One thread at a time may add to it.
class LineTable {
 public:
  // `line` is such as "kernel.cu:12". A line that has run stays so. What does not fit is left out.
  void add(const std::string& line, bool has_run);
  void add_to(std::map<std::string, std::map<int64_t, bool>>& by_file) const;

 private:
  struct Entry {
    std::array<char, 118> line{};
    std::atomic<bool> is_used = false;
    std::atomic<bool> has_run = false;
  };

  std::array<Entry, 1 << 14> entries_{};  // A hash table.
};

}  // namespace kvassay::fuzz
