// The two launches of `guard_step`, apart and unchecked, as the guard makes them.
#pragma once

#include "core/ops/guard_step.h"
#include "optimized/launch_options.h"

namespace kvassay {

struct KvSource;

inline constexpr int64_t kRememberedViolations = 1 << 16;

// The others blame a slot, which is one damage however many requests share it.
inline constexpr int64_t kReasonsOfRequest =
    kReasonWriteToken | kReasonWritePosition | kReasonVerifyToken | kReasonBadIndex;

struct GuardExtras {
  // Set to 1 by a violation that finds the count at 0. It may be in pinned host memory.
  int32_t* doorbell = nullptr;
  // With these, a violation that has had a row before only adds to `repeats`.
  uint64_t* prints = nullptr;  // [kRememberedViolations], which start as zeros
  uint64_t* repeats = nullptr;
  // A launch's parameters hold four sources of each half. With more, all must be here too, on the
  // device and in the order of real_kv_sources.
  const KvSource* sources = nullptr;
  // If set, the workspace is laid out for this many whatever the batch. A tail that is replayed
  // after another batch's head then still finds sound records.
  int64_t request_capacity = 0;
  int64_t token_capacity = 0;
};

// Both take the same arguments and workspace. Of the batch's tensors the tail reads only the two
// tables and the mapping: the head has copied the rest.
void launch_guard_head(const GuardStepArgs& args, const GuardExtras& extras,
                       const LaunchOptions& options);
LaunchInfo launch_guard_tail(const GuardStepArgs& args, const GuardExtras& extras,
                             const LaunchOptions& options);

int64_t guard_workspace_bytes(int64_t requests, int64_t tokens, int halves);

}  // namespace kvassay
