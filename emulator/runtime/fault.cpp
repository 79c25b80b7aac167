#include "emulator/runtime/fault.h"

#include <cstdio>
#include <cstdlib>

#include "emulator/runtime/emulator.h"

namespace kvassay::emulator {

namespace {

FaultHandler fault_handler = nullptr;

}  // namespace

void set_fault_handler(FaultHandler handler) { fault_handler = handler; }

void fault(const std::string& what, const std::string& details) {
  if (fault_handler != nullptr) fault_handler(what, details);
  std::string report = "emulator: " + what + "\n";
  if (!details.empty()) report += "  " + details + "\n";
  if (const std::string thread = running_thread(); !thread.empty())
    report += "  in " + thread + "\n";
  std::fputs(report.c_str(), stderr);
  std::abort();
}

}  // namespace kvassay::emulator
