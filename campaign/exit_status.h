#pragma once

#include <cstdint>
#include <stdexcept>

namespace kvassay::cli {

enum class ExitStatus : uint8_t {
  kAllWell = 0,
  kFoundSomething = 1,
  kCouldNotRun = 2,  // Wrong usage, an unreadable file, a missing backend, or something untested.
};

// Ends the command with its message and kCouldNotRun.
class CannotRun : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kvassay::cli
