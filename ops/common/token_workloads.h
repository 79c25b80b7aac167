// Workloads of ops whose tokens do not depend on each other.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "harness/declared/spec.h"
#include "harness/specs/workload.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

inline constexpr std::array<int64_t, 4> kTokenCounts{1, 64, 1024, 16384};

// The target is to match the fastest peer, and to lead it a little on the longest calls.
double target_for(int64_t tokens);

// Makes a workload whose tensors without values are filled on the GPU. Only a sample along the
// spec's axis `tokens` is checked.
Workload token_workload(const std::string& name, const Spec& spec, std::function<Case()> build,
                        double target);

// Returns distinct slots from 1 up, in random order.
TensorData shuffled_slots(int64_t count, int64_t slots);

}  // namespace kvassay::ops
