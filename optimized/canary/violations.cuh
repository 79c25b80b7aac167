#pragma once

#include "core/arithmetic.h"
#include "core/ops/canary.h"
#include "optimized/device/thread.cuh"

namespace kvassay {

struct Violation {
  int64_t slot;
  int64_t position;
  int64_t stored_token;
  int64_t expected_token;
  uint64_t stored_hash;
  uint64_t aux;
  int64_t reasons;  // 0 if there is nothing to report.
};

__device__ inline Violation bad_index(int64_t index, int64_t position) {
  return {index, position, -1, -1, 0, 0, kReasonBadIndex};
}

__device__ inline void store_violation(int64_t* row, int64_t kernel_kind,
                                       const Violation& violation) {
  row[0] = kernel_kind;
  row[1] = violation.slot;
  row[2] = violation.position;
  row[3] = violation.stored_token;
  row[4] = violation.expected_token;
  row[5] = static_cast<int64_t>(violation.stored_hash);
  row[6] = static_cast<int64_t>(violation.aux);
  row[7] = violation.reasons;
}

struct ViolationRing {
  // A whole warp calls this, and takes its rows with one atomic.
  __device__ void warp_report(const Violation& violation) const {
    const unsigned reporters = __ballot_sync(kAllLanes, violation.reasons != 0);
    if (reporters == 0) return;
    int32_t first_row = 0;
    if (lane_in_warp() == 0) first_row = reserve(__popc(reporters));
    first_row = __shfl_sync(kAllLanes, first_row, 0);

    const int64_t index = int64_t{first_row} + lanes_before(reporters);
    if (violation.reasons == 0 || first_row < 0 || index >= capacity) return;
    store_violation(rows + index * kViolationFields, kernel_kind, violation);
  }

  // Other warps may be adding to it, but never change its sign.
  __device__ int32_t read_count() const { return atomicAdd(count, 0); }

  int64_t* rows;     // [capacity, 8]
  int64_t capacity;  // At most the largest int32.
  int32_t* count;
  int64_t kernel_kind;

 private:
  // Adds to the count, stopping at the largest int32, and returns what it was.
  __device__ int32_t reserve(int32_t violations) const {
    // Each warp adds at most 32 between its read and its add, and a card holds far fewer than 2^19
    // warps. So below this mark the plain add, which scales, cannot wrap.
    constexpr int32_t kNearLimit = kInt32Max - (1 << 24);
    int32_t seen = read_count();
    if (seen < 0) return seen;
    if (seen < kNearLimit) return atomicAdd(count, violations);
    while (seen != kInt32Max) {
      const auto wanted = static_cast<int32_t>(min(int64_t{seen} + violations, int64_t{kInt32Max}));
      const int32_t found = atomicCAS(count, seen, wanted);
      if (found == seen) break;
      seen = found;
    }
    return seen;
  }
};

}  // namespace kvassay
