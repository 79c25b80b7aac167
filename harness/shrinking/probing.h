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
  std::function<bool()> is_late;  // From then on, sizes are presumed to be needed.
  bool is_failing_slow = false;   // A crash or a hang is tried on fewer larger calls.
};

// `call` should have been shrunk, and `features` are its own. It meets the needs that are found.
Needs find_needs(const Case& call, const Features& features, const Experiments& experiments);

// The needs that a call is taken to have without any experiment: none of its sizes may be smaller,
// and its odd layouts must stay. Those count as proved only if the call has been shrunk.
Needs presumed_needs(const Case& call, const Features& features, bool is_shrunk);

}  // namespace kvassay::harness
