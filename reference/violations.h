#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/ops/canary.h"

namespace kvassay::reference {

using Violation = std::array<int64_t, kViolationFields>;

// The `details` of the Outcome of `write` and of `verify`.
struct Violations {
  std::vector<Violation> rows = {};  // All of them, whether or not the ring had room.
  // False if the counts or offsets are bad, which leaves open what other entries the call has.
  bool entries_are_known = true;
};

}  // namespace kvassay::reference
