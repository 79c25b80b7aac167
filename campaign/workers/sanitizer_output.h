// Reads what NVIDIA's compute-sanitizer has printed. The tool prints reports on kernels, its own
// warnings and its own failures in the same form, and counts its failures among the errors. So they
// have to be told apart here.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/judging/verdict.h"

namespace kvassay::campaign {

struct SanitizerOutcome {
  std::optional<harness::Fault> report;  // The tool's first report on a kernel.
  // Why a kernel's fault could have gone unreported. Empty if the tool has checked everything.
  std::string failure;
};

// `output` is all that a worker under `tool` has printed, up to its exit.
SanitizerOutcome read_sanitizer_output(std::string_view output, std::string_view tool);

}  // namespace kvassay::campaign
