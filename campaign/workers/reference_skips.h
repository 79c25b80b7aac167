// Names the reasons for skipping a case whose reference ran out of time or memory.
#pragma once

#include <string_view>

namespace kvassay::campaign {

inline constexpr std::string_view kReferenceTooSlow =
    "the reference ran out of time; --timeout sets that limit";
inline constexpr std::string_view kReferenceTooLarge =
    "the reference ran out of memory; --worker-memory raises that limit";

// The command must not run the reference itself on such a case, as is_promised() and kind_of() do,
// because the command's own time and memory have no limit.
inline bool has_passed_reference_limit(std::string_view skip_reason) {
  return skip_reason == kReferenceTooSlow || skip_reason == kReferenceTooLarge;
}

}  // namespace kvassay::campaign
