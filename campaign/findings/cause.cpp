#include "campaign/findings/cause.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "harness/judging/run_case.h"
#include "harness/shrinking/probing.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

using harness::CallKind;
using Kind = harness::Fault::Kind;

constexpr size_t kMostMessageBytes = 200;

// Such as "at mine.py:12 in scatter", or "called from verify.cu:57:3".
bool is_stack_frame(std::string_view line) {
  if (!line.starts_with("at ") && !line.starts_with("called from ")) return false;
  const size_t colon = line.find(':');
  return colon != std::string_view::npos && colon + 1 < line.size() &&
         std::isdigit(static_cast<unsigned char>(line[colon + 1])) != 0;
}

std::string location_of(const harness::Fault& fault, CallKind input) {
  // Where a hang or a race is caught depends on timing, and a refusal is identified by its rule.
  const bool is_telling = fault.kind == Kind::kStrayAccess || fault.kind == Kind::kCrash ||
                          (fault.kind == Kind::kRefusal && input != CallKind::kRefused);
  if (!is_telling) return "";
  std::vector<std::string_view> frames = support::split(fault.details, '\n');
  std::erase_if(frames, std::not_fn(is_stack_frame));
  return fmt::format("{}", fmt::join(frames, ", "));
}

std::string without_digits(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return text;
}

// Numbers such as addresses may differ from run to run.
std::string message_of(const harness::Fault& fault) {
  return without_digits(
      fault.details.substr(0, std::min(fault.details.find('\n'), kMostMessageBytes)));
}

// Keeps the stack frames up to the first that is not in a header. That one names the kernel, since
// many kernels share a header's helpers.
std::string_view without_callers(std::string_view location) {
  for (const std::string_view frame : support::split(location, ',')) {
    if (frame.find(".cuh:") == frame.npos && frame.find(".h:") == frame.npos)
      return {location.begin(), frame.end()};
  }
  return location;
}

// Whether two stray accesses come from the same load or store. One such instruction can miss in
// several directions, and can be reached from several callers.
bool is_one_stray_access(const Symptom& one, const Symptom& other) {
  if (one.kind != Kind::kStrayAccess || other.kind != Kind::kStrayAccess || one.location.empty())
    return false;
  return one.location == other.location ||
         (one.what == other.what &&
          without_callers(one.location) == without_callers(other.location));
}

bool is_about_layout(const Pattern& pattern) { return !layout_needs(pattern.needs).empty(); }

// Decides whether two patterns are one fault from their symptoms and layouts alone. Returns nothing
// if the answer depends on their other needs.
std::optional<bool> are_evidently_alike(const Pattern& one, const Pattern& other) {
  const Symptom& first = one.symptom;
  const Symptom& second = other.symptom;
  if ((first.input == CallKind::kRefused) != (second.input == CallKind::kRefused)) return false;
  if (is_about_layout(one) || is_about_layout(other)) return are_alike(one.needs, other.needs);
  if (is_one_stray_access(first, second)) return true;
  if (first.kind != second.kind || first.location != second.location) return false;
  // On invalid input, each symptom stands for a missing check, whatever the sizes of the call.
  if (first.input != CallKind::kValid || second.input != CallKind::kValid)
    return first.input == second.input && first.what == second.what;
  return std::nullopt;
}

bool are_alike(const Pattern& one, const Pattern& other) {
  return are_evidently_alike(one, other).value_or(are_alike(one.needs, other.needs));
}

bool show_a_product(const Pattern& one, const Pattern& other) {
  return one.symptom == other.symptom && show_a_product(one.needs, other.needs);
}

}  // namespace

Symptom Symptom::of(const harness::Fault& fault, CallKind input) {
  return {input, fault.kind, fault.what, location_of(fault, input)};
}

Observation Observation::of(const Failure& failure) {
  Observation seen{Symptom::of(failure.fault, failure.input),
                   features_of(*failure.call, failure.variant)};
  if (failure.input != CallKind::kRefused) return seen;
  const std::string rule = run_case(*failure.call, *harness::make_reference_backend()).rule;
  if (!rule.empty()) seen.features.choices[std::string(harness::feature::kRule)] = rule;
  return seen;
}

bool Pattern::looks_like(const Symptom& seen) const {
  // A fault on valid input also shows in calls that happen to hold bad data.
  const bool has_input = seen.input == symptom.input ||
                         (seen.input == CallKind::kBadData && symptom.input == CallKind::kValid);
  const bool looks_alike =
      seen.kind == symptom.kind && seen.what == symptom.what && seen.location == symptom.location;
  // A kernel that ignores a stride may read anything, and so fail in any way.
  return has_input && (looks_alike || is_one_stray_access(symptom, seen) || is_about_layout(*this));
}

bool Cause::covers(const Observation& failure) const {
  return std::ranges::any_of(patterns, [&](const Pattern& one) {
    const auto is_past_product = [&](const Pattern& other) {
      return show_a_product(one, other) &&
             reaches_product(failure.features, one.needs, other.needs);
    };
    return one.looks_like(failure.symptom) &&
           (are_met(one.needs, failure.features) || std::ranges::any_of(patterns, is_past_product));
  });
}

std::string Cause::text() const {
  return empty() || !earlier_call.empty() ? earlier_call : describe(patterns.front().needs);
}

Cause cause_of(const Failure& failure, harness::Needs needs) {
  return {.patterns = {{Symptom::of(failure.fault, failure.input), std::move(needs)}},
          .message = message_of(failure.fault)};
}

Cause presumed_cause(const harness::Case& shrunk, const harness::Fault& fault,
                     bool is_intermittent) {
  const Failure failure{shrunk.op, kind_of(shrunk), fault, shrunk};
  Cause cause = cause_of(
      failure, is_intermittent
                   ? harness::Needs()
                   : presumed_needs(shrunk, Observation::of(failure).features, /*is_shrunk=*/true));
  cause.is_intermittent = is_intermittent;
  return cause;
}

bool is_same_fault(const Cause& one, const Cause& other) {
  if (one.is_intermittent != other.is_intermittent) return false;
  for (const Pattern& first : one.patterns) {
    for (const Pattern& second : other.patterns) {
      // Too little can be learnt of intermittent faults to tell them apart by their needs.
      if (one.is_intermittent ? first.symptom.kind == second.symptom.kind &&
                                    first.symptom.location == second.symptom.location
                              : are_alike(first, second))
        return true;
    }
  }
  return false;
}

bool share_a_product(const Cause& one, const Cause& other) {
  return std::ranges::any_of(one.patterns, [&](const Pattern& first) {
    return std::ranges::any_of(
        other.patterns, [&](const Pattern& second) { return show_a_product(first, second); });
  });
}

bool is_evidently_of(const Cause& cause, const Pattern& unexamined) {
  return std::ranges::any_of(cause.patterns, [&](const Pattern& each) {
    return are_evidently_alike(each, unexamined).value_or(false);
  });
}

void absorb(Cause& kept, const Cause& other) {
  for (const Pattern& pattern : other.patterns) {
    if (std::ranges::count(kept.patterns, pattern) == 0) kept.patterns.push_back(pattern);
  }
}

void widen(Cause& cause, const Observation& failure) {
  if (cause.empty() || cause.covers(failure)) return;
  const auto is_alike = [&](const Pattern& each) { return each.symptom == failure.symptom; };
  auto pattern = std::ranges::find_if(cause.patterns, is_alike);
  if (pattern == cause.patterns.end())
    pattern = cause.patterns.insert(pattern, {failure.symptom, cause.patterns.front().needs});
  relax(pattern->needs, failure.features);
}

int64_t reruns_to_show(const Cause& cause) {
  if (!cause.is_by_chance()) return 1;
  // The failure rate is only roughly known, so ask for enough runs to expect twenty failures.
  constexpr int64_t kExpectedFailures = 20;
  constexpr int64_t kLeastRuns = 100;
  // If no rate was measured, assume that the fault strikes one call in a hundred.
  if (cause.failed_reruns == 0) return std::max(kExpectedFailures * 100, cause.reruns);
  return std::max(kLeastRuns, kExpectedFailures * cause.reruns / cause.failed_reruns);
}

bool still_shows(Cause& cause, const harness::Fault& fault) {
  for (const Pattern& pattern : cause.patterns) {
    const Symptom old = pattern.symptom;
    const Symptom now = Symptom::of(fault, old.input);
    if (now == old || is_one_stray_access(now, old) || is_about_layout(pattern)) return true;
    const bool has_moved = now.kind == old.kind && now.what == old.what &&
                           without_digits(now.location) == without_digits(old.location) &&
                           message_of(fault) == cause.message;
    if (!has_moved) continue;
    for (Pattern& each : cause.patterns) {
      if (each.symptom.location == old.location) each.symptom.location = now.location;
    }
    return true;
  }
  return false;
}

}  // namespace kvassay::campaign
