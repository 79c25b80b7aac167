#include "campaign/state/scope.h"

#include <algorithm>

namespace kvassay::campaign {
namespace {

bool is_within_any(std::string_view part, const auto& names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return is_within(part, name); });
}

bool any_run_lacks(std::span<const Scope> runs, const std::string& part) {
  return std::ranges::any_of(runs, [&](const Scope& run) {
    return is_within_any(part, run.asked) && !run.ran.contains(part) &&
           !is_within_any(part, run.excused);
  });
}

}  // namespace

void Scope::note_search(const std::string& part, bool is_there) {
  excused.erase(part);
  if (is_there) ran.insert(part);
}

std::string op_part(const std::string& backend, std::string_view op) {
  return backend + "/ops/" + std::string(op);
}

bool is_within(std::string_view part, std::string_view name) {
  return part.starts_with(name) && (part.size() == name.size() || part[name.size()] == '/');
}

std::vector<std::string> lost_parts(const ExpectedParts& expected, std::span<const Scope> runs,
                                    int64_t night) {
  std::vector<std::string> lost;
  for (const auto& [part, first_night] : expected) {
    if (first_night < night && any_run_lacks(runs, part) && !is_within_any(part, lost))
      lost.push_back(part);
  }
  return lost;
}

void expect_from_now_on(ExpectedParts& expected, std::span<const Scope> runs, int64_t night) {
  for (const Scope& run : runs) {
    for (const std::string& part : run.ran) {
      if (!any_run_lacks(runs, part)) expected.try_emplace(part, night);
    }
  }
}

}  // namespace kvassay::campaign
