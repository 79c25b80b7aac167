// Puts a backend's workers under NVIDIA's compute-sanitizer.
#pragma once

#include <array>
#include <string_view>

#include "campaign/workers/opened_backend.h"
#include "support/cannot_run.h"
#include "support/deadline.h"

namespace kvassay::campaign {

inline constexpr std::array<std::string_view, 4> kSanitizerTools{"memcheck", "racecheck",
                                                                 "initcheck", "synccheck"};
inline constexpr double kSanitizerSlowdown = 5;  // For timeouts.

// The tool is not installed. One that is installed and does not work is a plain CannotRun.
class NoSanitizer : public support::CannotRun {
 public:
  using support::CannotRun::CannotRun;
};

// The backend with its workers under the tool. Throws CannotRun if the tool is missing or cannot
// check this GPU.
OpenedBackend under_sanitizer(OpenedBackend backend, std::string_view tool,
                              support::Deadline deadline = {});

}  // namespace kvassay::campaign
