#pragma once

#include <cstdint>
#include <string>

#include "harness/backends/fault.h"

namespace kvassay::harness {

// What the reference makes of a call.
enum class CallKind : uint8_t { kValid, kRefused, kBadData };

struct Verdict {
  enum class Status : uint8_t { kPassed, kFailed, kSkipped };

  Status status = Status::kPassed;
  Fault fault = {};  // If it failed; if it was skipped, `what` says why.
  CallKind kind = CallKind::kValid;
  std::string rule = {};     // The one that refused the call.
  std::string variant = {};  // The kernel that ran.
  // If it passed, what the case asks for that the run could not check. `what` is empty if nothing.
  Fault unchecked = {};
  // It was skipped because a user's reference failed, which the user has to mend.
  bool has_reference_failed = false;
};

}  // namespace kvassay::harness
