#pragma once

#include <cstdint>
#include <string>

namespace kvassay::harness {

// Something that a kernel did wrong.
struct Fault {
  // One bug shows in many ways, but nearly always in ways of one kind.
  enum class Kind : uint8_t { kResult, kRefusal, kStrayAccess, kOrdering, kCrash, kHang };

  std::string what;     // The same for every input that shows this fault.
  std::string details;  // Lines of text.
  Kind kind = Kind::kResult;
  std::string cause = {};  // What the call needs for it to show, if that has been worked out.
};

}  // namespace kvassay::harness
