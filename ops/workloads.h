#pragma once

#include <vector>

#include "harness/specs/workload.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

// In the order in which `kvassay bench` runs and lists them.
std::vector<Workload> built_in_workloads();

}  // namespace kvassay::ops
