// Finds rounding errors that nudging cannot reveal because an axis has length 1. For example, a
// layer norm of a single value subtracts the mean from that same value. The reference's result is
// then exact however its inputs are nudged, but a kernel's result keeps the rounding errors of both
// terms. These errors show in a wider call, which has several nearly equal values along that axis.
#pragma once

#include <vector>

#include "harness/declared/reference_runs.h"

namespace kvassay::harness {

// For each float result, returns how far each element moves in the wider call when its inputs move
// by the error of a float32 sum. The map is empty if the call has no such axis. Throws
// ReferenceFailure.
ByName<std::vector<double>> errors_hidden_by_lone_values(const ReferenceRuns& runs);

}  // namespace kvassay::harness
