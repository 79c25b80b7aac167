// Names the three exit statuses that all commands share.
#pragma once

#include <cstdint>

namespace kvassay::campaign {

enum class ExitStatus : uint8_t {
  kAllWell = 0,
  kFoundSomething = 1,
  kCouldNotRun = 2,  // Wrong usage, an unreadable file, a missing backend, or something untested.
};

}  // namespace kvassay::campaign
