// Judges the violation ring, whose rows may come in any order, and any of which may be the ones
// that fit.
#pragma once

#include <cstdint>
#include <unordered_set>

#include "harness/descriptor.h"

namespace kvassay::harness {

// Violations that the contract leaves unspecified in a valid call.
struct OpenViolations {
  std::unordered_set<int64_t> slots;
  int64_t most = 0;
};

void reconcile_violations(const Sides<CanaryContext>& sides, const OpenViolations& open,
                          Comparison& comparison);

template <class Args>
Sides<CanaryContext> contexts_of(const Sides<Args>& sides) {
  return {sides.before.context, sides.expected.context, sides.actual.context, sides.outcome};
}

}  // namespace kvassay::harness
