#pragma once

#include <string>

namespace kvassay::emulator {

// Reports a fault in device code and aborts. `what` names the fault the same way for every input
// and schedule, so that repeats can be told apart from new faults; `details` holds the rest.
[[noreturn]] void fault(const std::string& what, const std::string& details = "");

// From now on a fault goes to `handler` first, which may throw in order to keep the process alive.
using FaultHandler = void (*)(const std::string& what, const std::string& details);
void set_fault_handler(FaultHandler handler);

}  // namespace kvassay::emulator
