#pragma once

#include <cstdint>
#include <string>

namespace kvassay::harness {

// What the reference makes of a call.
enum class CallKind : uint8_t { kValid, kRefused, kBadData };

struct Fault {
  // One bug shows in many ways, but nearly always in ways of one kind.
  enum class Kind : uint8_t { kResult, kRefusal, kStrayAccess, kOrdering, kCrash, kHang };

  std::string what;     // The same for every input that shows this fault.
  std::string details;  // Lines of text.
  Kind kind = Kind::kResult;
  std::string cause = {};  // What the call needs for it to show, if that has been worked out.
};

struct Verdict {
  enum class Status : uint8_t { kPassed, kFailed, kSkipped };

  Status status = Status::kPassed;
  Fault fault = {};  // If it failed; if it was skipped, `what` says why.
  CallKind kind = CallKind::kValid;
  std::string rule = {};     // The one that refused the call.
  std::string variant = {};  // The kernel that ran.
  // If it passed, what the case asks for that the run could not check. `what` is empty if nothing.
  Fault unchecked = {};
};

}  // namespace kvassay::harness
