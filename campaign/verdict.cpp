#include "campaign/verdict.h"

#include <fmt/format.h>

#include <algorithm>

namespace kvassay::campaign {

std::string RunVerdict::untested_text() const {
  std::string text;
  for (const auto& [what, why] : untested) text += fmt::format("Not tested: {}: {}\n", what, why);
  return text;
}

RunVerdict reach_verdict(const Evidence& evidence) {
  std::vector<Untested> untested = evidence.untested;
  std::set<std::string> explained;
  for (const Untested& each : untested) explained.insert(each.what);
  for (const std::string& name : evidence.asked) {
    if (!evidence.tested.contains(name) && !explained.contains(name))
      untested.push_back({name, "it was asked for, and did not run"});
  }
  if (!std::ranges::all_of(evidence.faults, &OpenFault::is_muted))
    return {ExitStatus::kFoundSomething, untested};
  if (untested.empty() && evidence.tested.empty()) untested.push_back({"anything", "nothing ran"});
  return {untested.empty() ? ExitStatus::kAllWell : ExitStatus::kCouldNotRun, untested};
}

std::optional<std::string> why_untested(const OpEffort& effort) {
  const int64_t plain_calls = effort.plain_calls_run + effort.plain_calls_skipped;
  if (effort.calls_without_a_package > 0) return "its kernel needs a package that is missing";
  if (effort.skips_too_many()) {
    return fmt::format(
        "it ran only {} of the {} plain calls that it promises to take, and must run at least one "
        "in {}",
        effort.plain_calls_run, plain_calls, OpEffort::kMostPlainCallsForEachThatRan);
  }
  if (effort.valid_calls < OpEffort::kLeastValidCalls) {
    return fmt::format("it ran only {} of the {} valid calls that an op needs to count as tested",
                       effort.valid_calls, OpEffort::kLeastValidCalls);
  }
  return std::nullopt;
}

}  // namespace kvassay::campaign
