#pragma once

#include <string>

namespace kvassay::emulator {

// Reports a fault in device code and aborts. `what` names the fault the same way for every input
// and schedule, so that repeats can be told apart from new faults; `details` holds the rest.
[[noreturn]] void fault(const std::string& what, const std::string& details = "");

}  // namespace kvassay::emulator
