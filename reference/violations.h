#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/ops/canary.h"

namespace kvassay::reference {

using Violation = std::array<int64_t, kViolationFields>;

// The `details` of the Outcome of `write` and of `verify`.
struct Violations {
  std::vector<Violation> rows = {};  // Every violation, whether or not the ring had room.
  // False if the counts or offsets are bad, so that it is undefined which other entries the call
  // has.
  bool entries_are_known = true;
};

}  // namespace kvassay::reference
