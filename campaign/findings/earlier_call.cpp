#include "campaign/findings/earlier_call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <vector>

#include "harness/generation/case_generator.h"

namespace kvassay::campaign {
namespace {

using harness::Case;

constexpr uint64_t kRepeatsTried = 6;
// This many further runs tell a fault that the earlier call causes from one that comes by chance.
constexpr int kConfirmations = 2;

std::vector<Case> candidates_for(const Failure& failure, const harness::Support& support) {
  std::vector<Case> calls{*failure.call};
  if (failure.earlier_calls) std::ranges::move(failure.earlier_calls(), std::back_inserter(calls));
  for (uint64_t seed = 0; seed < kRepeatsTried; ++seed) {
    if (auto repeat = repeat_of(*failure.call, &support, seed)) calls.push_back(*std::move(repeat));
  }
  return calls;
}

std::set<std::string> differences(const Case& one, const Case& other) {
  std::set<std::string> names;
  for (const auto& [from, to] : {std::pair{&one, &other}, {&other, &one}}) {
    for (const auto& [name, value] : from->args) {
      if (!to->has(name) || to->args.at(name) != value) names.insert(name);
    }
  }
  return names;
}

bool is_tensor(const Case& call, const std::string& name) {
  return call.has(name) && std::holds_alternative<harness::TensorData>(call.args.at(name));
}

// Returns the sets of arguments to copy from `later` into `earlier`, to make the two more alike:
// first all tensors at once, and then each argument by itself.
std::vector<std::set<std::string>> steps_towards(const Case& earlier, const Case& later) {
  std::vector<std::set<std::string>> steps(1);
  for (const std::string& name : differences(earlier, later)) {
    steps.push_back({name});
    if (is_tensor(earlier, name) || is_tensor(later, name)) steps.front().insert(name);
  }
  return steps;
}

std::string need_of(const Case& earlier, const Case& later) {
  constexpr size_t kMostNamed = 3;
  const std::set<std::string> names = differences(earlier, later);
  if (names.empty()) return "a second call";
  const bool has_other_shapes = std::ranges::any_of(names, [&](const std::string& name) {
    return is_tensor(earlier, name) && is_tensor(later, name) &&
           earlier.tensor(name).shape != later.tensor(name).shape;
  });
  if (has_other_shapes) return "an earlier call with other shapes";
  if (names.size() > kMostNamed) return "an earlier call with the same shapes";
  return fmt::format("an earlier call with another {}", fmt::join(names, " and "));
}

}  // namespace

std::optional<FailingSequence> find_earlier_call(
    const Failure& failure, const harness::Support& support,
    const std::function<std::optional<Failure>(const Case&)>& run_afresh) {
  const Case& later = *failure.call;
  const auto after = [&](const Case& earlier) -> std::optional<Failure> {
    std::optional<Failure> seen = run_afresh(Case{.calls = {earlier, later}});
    if (!seen || seen->fault.kind != failure.fault.kind) return std::nullopt;
    // A crash does not say in which call it was.
    const bool is_in_later = seen->fault.details.starts_with("in call ")
                                 ? seen->fault.details.starts_with("in call 1")
                                 : !run_afresh(earlier);
    return is_in_later ? seen : std::nullopt;
  };
  for (Case earlier : candidates_for(failure, support)) {
    std::optional<Failure> found = after(earlier);
    for (int left = kConfirmations; found && left > 0; --left) found = after(earlier);
    if (!found) continue;
    for (const std::set<std::string>& names : steps_towards(earlier, later)) {
      Case closer = earlier;
      for (const std::string& name : names)
        later.has(name) ? closer.set(name, later.args.at(name)) : closer.erase(name);
      if (differences(closer, earlier).empty()) continue;
      if (std::optional<Failure> still = after(closer)) {
        earlier = std::move(closer);
        found = std::move(still);
      }
    }
    return FailingSequence{*std::move(found), need_of(earlier, later)};
  }
  return std::nullopt;
}

}  // namespace kvassay::campaign
