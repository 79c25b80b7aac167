#pragma once

#include <cstdint>
#include <string>

#include "harness/backends/fault.h"

namespace kvassay::harness {

// How the reference classifies a call.
enum class CallKind : uint8_t { kValid, kRefused, kBadData };

struct Verdict {
  enum class Status : uint8_t { kPassed, kFailed, kSkipped };

  Status status = Status::kPassed;
  Fault fault = {};  // Describes a failure. For a skip, its `what` gives the reason.
  CallKind kind = CallKind::kValid;
  std::string rule = {};     // The id of the rule that refused the call, if one did.
  std::string variant = {};  // The kernel variant that ran.
  // For a pass, anything that the case asks for and the run could not check. Its `what` is empty if
  // everything was checked.
  Fault unchecked = {};
  // The call was skipped because a user's reference failed, which the user has to fix.
  bool has_reference_failed = false;
};

}  // namespace kvassay::harness
