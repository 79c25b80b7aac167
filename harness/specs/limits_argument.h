#pragma once

#include "core/limits.h"
#include "harness/cases/case.h"

namespace kvassay::harness {

// A case of any op may have this argument, which holds a Limits.
inline constexpr std::string_view kLimitsArgument = "limits";

inline void set_limits(Case& call, Limits limits) {
  if (limits == Limits::kDefault) return call.erase(kLimitsArgument);
  call.set(kLimitsArgument, static_cast<int64_t>(limits));
}

inline bool has_sglang_limits(const Case& call) {
  return call.has(kLimitsArgument) &&
         call.integer(kLimitsArgument) == static_cast<int64_t>(Limits::kSglang);
}

}  // namespace kvassay::harness
