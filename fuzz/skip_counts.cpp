#include "fuzz/skip_counts.h"

#include <fmt/format.h>

#include <cctype>
#include <cstring>

namespace kvassay::fuzz {
namespace {

// The digits in a name, as in "float16", stay.
std::string without_numbers(std::string_view text) {
  std::string rest;
  for (const unsigned char letter : text) {
    const bool is_in_word =
        !rest.empty() && std::isalnum(static_cast<unsigned char>(rest.back())) != 0;
    if (is_in_word || std::isdigit(letter) == 0) rest += static_cast<char>(letter);
  }
  return rest;
}

// A faulty kernel may have overwritten the terminator.
std::string_view text_of(const auto& letters) {
  return {letters.data(), strnlen(letters.data(), letters.size())};
}

}  // namespace

void SkipCounts::add(std::string_view reason, int64_t count) {
  reason = reason.substr(0, reason.find_first_of(std::string_view("\n\0", 2)));
  reason = reason.substr(0, entries_.front().reason.size() - 1);
  const std::string key = without_numbers(reason);
  for (Entry& entry : entries_) {
    if (reason == kOtherReasons) break;
    if (entry.count == 0) entry.reason.at(reason.copy(entry.reason.data(), reason.size())) = '\0';
    if (without_numbers(text_of(entry.reason)) != key) continue;
    entry.count += count;
    return;
  }
  others_ += count;
}

std::map<std::string, int64_t> SkipCounts::by_reason() const {
  std::map<std::string, int64_t> counts;
  for (const Entry& entry : entries_) {
    if (const int64_t count = entry.count; count > 0)
      counts[std::string(text_of(entry.reason))] += count;
  }
  if (others_ > 0) counts[std::string(kOtherReasons)] += others_;
  return counts;
}

std::string describe_skips(const std::map<std::string, int64_t>& by_reason) {
  std::multimap<int64_t, std::string_view, std::greater<>> by_count;
  for (const auto& [reason, count] : by_reason) by_count.emplace(count, reason);
  std::string text;
  for (const auto& [count, reason] : by_count)
    text += fmt::format("{:>7}  {}\n", fmt::to_string(fmt::group_digits(count)), reason);
  return text;
}

}  // namespace kvassay::fuzz
