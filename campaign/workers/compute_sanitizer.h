// Replays under NVIDIA's compute-sanitizer.
#pragma once

#include <array>
#include <string_view>

#include "campaign/workers/opened_backend.h"

namespace kvassay::cli {

inline constexpr std::array<std::string_view, 4> kSanitizerTools{"memcheck", "racecheck",
                                                                 "initcheck", "synccheck"};
inline constexpr double kSanitizerSlowdown = 5;  // For timeouts.

// The tool is not installed. One that is installed and does not work is a plain CannotRun.
class NoSanitizer : public CannotRun {
 public:
  using CannotRun::CannotRun;
};

// The backend with its workers under the tool. Throws CannotRun if the tool is missing or cannot
// check this GPU.
Backend under_sanitizer(Backend backend, std::string_view tool, Deadline deadline = {});

}  // namespace kvassay::cli
