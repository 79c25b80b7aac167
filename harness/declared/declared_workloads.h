#pragma once

#include <vector>

#include "harness/specs/op.h"
#include "harness/specs/workload.h"

namespace kvassay::harness {

// Those of a declared op, named as in "rms_norm/decode". An op that declares none has "default".
// Throws FileError if the sizes of one cannot all hold.
std::vector<Workload> workloads_of(const Op& op);

}  // namespace kvassay::harness
