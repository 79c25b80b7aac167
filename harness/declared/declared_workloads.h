#pragma once

#include <vector>

#include "harness/specs/op.h"
#include "harness/specs/workload.h"

namespace kvassay::harness {

// Returns the benchmark workloads of a declared op, with names such as "rms_norm/decode". An op
// that declares none gets one called "default". Throws FileError if no valid call has a workload's
// sizes.
std::vector<Workload> workloads_of(const Op& op);

}  // namespace kvassay::harness
