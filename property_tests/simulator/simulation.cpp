#include "property_tests/simulator/simulation.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/ops/guard_step.h"

namespace kvassay::simulation {
namespace {

// Several times the longest pass of a sweep.
constexpr int64_t kPatience = 400;

// A report must have one of `some` of the reasons, and none outside `allowed`.
struct DueReport {
  int64_t some;
  int64_t allowed = some;
  int64_t tag = -1;  // If it matters.
};

DueReport due_report(const Scenario& scenario) {
  constexpr int64_t kMismatch = kReasonChainHash | kReasonPosition;
  const auto of_kv = [&](GuardLaunch launch) {
    return DueReport{.some = kReasonRealKvHash,
                     .tag = launch_tag(scenario.site.group == 1, launch, scenario.site.half == 1)};
  };
  const int64_t jump = scenario.checks_positions ? kReasonWritePosition : 0;
  switch (scenario.fault) {
    case Fault::kReqToToken:
      return {kReasonChainHash, kMismatch | jump};
    case Fault::kRealKvUsed:
    case Fault::kRealKvPostForward:
      return of_kv(GuardLaunch::kTail);
    case Fault::kRealKvUnusedCache:
      return of_kv(GuardLaunch::kSweep);
    case Fault::kNextTokenSwap:
      return {kReasonWriteToken};
    case Fault::kDraftPosition:
      return {kReasonPosition, kReasonPosition | jump};
    case Fault::kChunkToken:
      return {kReasonVerifyToken};
    default:
      return {kMismatch};
  }
}

Run::Verdict judge(const Run& run) {
  using enum Run::Verdict;
  if (!run.alarm) {
    if (run.scenario.fault == Fault::kNone) return kClean;
    return run.injection && run.injection->has_taken_effect && run.delay() >= kPatience
               ? kMissed
               : kUndecided;
  }
  if (!run.injection) return kFalseAlarm;
  const DueReport due = due_report(run.scenario);
  const auto shows_it = [&](const Alarm::Row& row) { return (row.reasons & due.some) != 0; };
  const auto fits = [&](const Alarm::Row& row) {
    return (row.reasons & ~due.allowed) == 0 && (due.tag < 0 || row.tag == due.tag);
  };
  return std::ranges::any_of(run.alarm->rows, shows_it) &&
                 std::ranges::all_of(run.alarm->rows, fits)
             ? kCaught
             : kWrongReason;
}

std::string conclusion(const Run& run) {
  using enum Run::Verdict;
  const std::string_view fault = name_of(run.scenario.fault);
  switch (run.verdict) {
    case kClean:
      return fmt::format("No alarm in {} steps, which checked or stamped {} slots.", run.steps,
                         run.protected_tokens);
    case kCaught:
      return fmt::format("The guard reported {} at step {}, with a delay of {}.", fault,
                         run.steps - 1, run.delay());
    case kUndecided:
      return fmt::format("The run ended before {} {}. Raise --steps.", fault,
                         run.injection ? "was reported" : "found its chance");
    case kFalseAlarm:
      return fmt::format("FALSE ALARM at step {}: nothing had been injected.", run.steps - 1);
    case kWrongReason:
      return fmt::format("WRONG REASON: that is not how {} should be reported.", fault);
    default:
      return fmt::format("MISSED: the guard has not reported {} in {} steps.", fault, run.delay());
  }
}

}  // namespace

std::string Run::describe() const {
  std::string text = scenario.describe();
  text += fmt::format(
      "Served: requests {}, tokens from the cache {}, evicted pages {}, split prompts {}, steps "
      "past a window {}, rejected drafts {}, aborts {}\n",
      events.requests, events.shared_tokens, events.evictions, events.split_prompts,
      events.slid_windows, events.rejected_drafts, events.aborts);
  if (injection) text += fmt::format("Fault:  at step {}, {}\n", injection->step, injection->what);
  if (alarm) text += "\n" + alarm->report + "\n";
  return text + "\n" + conclusion(*this) + "\n";
}

Run simulate(Fault fault, const Site& site, int64_t steps, Draw& draw) {
  Run run{Scenario::draw(fault, site, steps, draw)};
  Engine engine(run.scenario, draw);
  do {
    run.alarm = engine.step(run.steps++);
    run.injection = engine.injection();
    run.verdict = judge(run);
  } while (!run.alarm && !run.guard_has_failed() && run.steps < steps);
  run.events = engine.events();
  run.protected_tokens = engine.protected_tokens();
  return run;
}

Run simulate(Fault fault, const Site& site, int64_t steps, uint64_t seed) {
  Draw draw(seed, harness::Scale::kSmall);
  return simulate(fault, site, steps, draw);
}

Run simulate_schedule(std::span<const uint8_t> schedule) {
  constexpr size_t kSeedBytes = sizeof(uint64_t);
  const size_t seed_bytes = std::min(schedule.size(), kSeedBytes);
  uint64_t seed = 0;
  std::copy_n(schedule.begin(), seed_bytes, reinterpret_cast<uint8_t*>(&seed));
  Draw draw(seed, harness::Scale::kSmall, schedule.subspan(seed_bytes));
  const auto fault =
      draw.one_in(2) ? static_cast<Fault>(draw.below(kFaultNames.size())) : Fault::kNone;
  return simulate(fault, {}, fault == Fault::kNone ? 60 : 2 * kPatience, draw);
}

}  // namespace kvassay::simulation
