#pragma once

#include "core/ops/batch_limits.h"
#include "harness/cases/case.h"

namespace kvassay::harness {

inline void set_limits(Case& call, Limits limits) {
  if (limits == Limits::kDefault) return call.erase("limits");
  call.set("limits", static_cast<int64_t>(limits));
}

inline bool has_sglang_limits(const Case& call) {
  return call.has("limits") && call.integer("limits") == static_cast<int64_t>(Limits::kSglang);
}

}  // namespace kvassay::harness
