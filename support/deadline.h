// Keeps the time by which work must end, and brings it forward when the command is interrupted.
#pragma once

#include <chrono>
#include <exception>

#include "support/interrupts.h"

namespace kvassay::support {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// After an interrupt, a worker gets this long for whatever the command is waiting for.
inline constexpr Seconds kPatienceAfterInterrupt(2);

class Deadline {
 public:
  Deadline() = default;  // No deadline.

  // Returns the earlier of this deadline and `seconds` from now.
  Deadline within(double seconds) const;
  double seconds_left() const;
  bool has_passed() const { return seconds_left() <= 0; }

 private:
  Clock::time_point time_ = Clock::time_point::max();
};

class OutOfTime : public std::exception {
 public:
  const char* what() const noexcept override {
    return was_interrupted() ? "the command was interrupted" : "the time ran out";
  }
};

}  // namespace kvassay::support
