// Runs a scenario, and judges what the guard said.
#pragma once

#include "property_tests/simulator/engine.h"

namespace kvassay::simulation {

struct Run {
  enum class Verdict : uint8_t {
    kClean,       // No fault, and no alarm.
    kCaught,      // With the right reason.
    kUndecided,   // The steps ran out before the fault could be expected to show.
    kFalseAlarm,  // This and the rest are failures of the guard.
    kWrongReason,
    kMissed,
  };

  bool guard_has_failed() const { return verdict >= Verdict::kFalseAlarm; }
  int64_t delay() const { return steps - 1 - injection->step; }  // Of one that was caught.
  std::string describe() const;

  Scenario scenario;
  Verdict verdict = Verdict::kClean;
  int64_t steps = 0;  // That ran. The first alarm ends the run.
  std::optional<Injection> injection = {};
  std::optional<Alarm> alarm = {};
  Events events = {};
  int64_t protected_tokens = 0;
};

Run simulate(Fault fault, const Site& site, int64_t steps, Draw& draw);
Run simulate(Fault fault, const Site& site, int64_t steps, uint64_t seed);
// Any bytes choose a fault, an engine and its first decisions.
Run simulate_schedule(std::span<const uint8_t> schedule);

}  // namespace kvassay::simulation
