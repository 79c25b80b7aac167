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
inline constexpr double kSanitizerSlowdown = 5;  // Timeouts are multiplied by this.

// Thrown if the tool is not installed. If it is installed but does not work, a plain CannotRun is
// thrown.
class NoSanitizer : public support::CannotRun {
 public:
  using support::CannotRun::CannotRun;
};

// Returns the backend, changed so that its workers run under the tool. Throws CannotRun if the tool
// is missing or cannot check this GPU.
OpenedBackend under_sanitizer(OpenedBackend backend, std::string_view tool,
                              support::Deadline deadline = {});

}  // namespace kvassay::campaign
