#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace kvassay::fuzz {

// Skipped cases, counted by reason. It has a fixed size and starts as zeros, so it can lie in
// shared memory. One thread at a time may add to it, while others read.
class SkipCounts {
 public:
  static constexpr std::string_view kOtherReasons = "other reasons";

  // Reasons that differ only in their numbers are counted under the first of them, and long ones
  // are cut short. Once the table is full, new ones are counted under kOtherReasons.
  void add(std::string_view reason, int64_t count = 1);
  std::map<std::string, int64_t> by_reason() const;

 private:
  struct Entry {
    std::array<char, 240> reason{};
    std::atomic<int64_t> count = 0;
  };

  std::array<Entry, 24> entries_{};
  std::atomic<int64_t> others_ = 0;
};

// A line for each reason with its count, the commonest first.
std::string describe_skips(const std::map<std::string, int64_t>& by_reason);

}  // namespace kvassay::fuzz
