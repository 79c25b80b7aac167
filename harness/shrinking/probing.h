// Finds what a failing call needs in order to fail, by changing one thing at a time.
#pragma once

#include <cstdint>
#include <functional>

#include "harness/shrinking/needs.h"

namespace kvassay::harness {

// kUnknown is for a call that was skipped, failed in another way, or had no time to run.
enum class Outcome : uint8_t { kFails, kPasses, kUnknown };

struct Experiments {
  std::function<Outcome(const Case&)> run;
  // Once this is true, the remaining sizes are presumed to be needed, without experiments.
  std::function<bool()> is_late;
  bool is_failing_slow = false;  // True for a crash or a hang. Fewer larger calls are then tried.
};

// `call` should have been shrunk, and `features` must be its features. The call meets all of the
// returned needs.
Needs find_needs(const Case& call, const Features& features, const Experiments& experiments);

// Guesses a call's needs without any experiment: none of its sizes may be smaller, and its odd
// layouts must stay. The layouts count as distinctive only if the call has been shrunk.
Needs presumed_needs(const Case& call, const Features& features, bool is_shrunk);

}  // namespace kvassay::harness
