#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/ops/guard_step.h"

namespace kvassay::reference {

using GuardViolation = std::array<int64_t, kGuardViolationFields>;

// The `details` of the Outcome of `guard_step`: every violation, whether or not the ring had room.
using GuardViolations = std::vector<GuardViolation>;

}  // namespace kvassay::reference
