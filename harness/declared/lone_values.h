// A kernel may subtract two terms that are equal only because an axis has a single value, as a
// layer norm does with a value and its mean. The reference's result is then exact however its
// inputs are nudged, but the kernel's keeps the rounding errors of those terms. They show in a call
// that has several nearly equal values along that axis.
#pragma once

#include <vector>

#include "harness/declared/reference_runs.h"

namespace kvassay::harness {

// For each float result, how far each element moves in such a call when its inputs move by a
// float32 sum's error. Empty if the call has no such axis. Throws ReferenceFailure.
ByName<std::vector<double>> errors_hidden_by_lone_values(const ReferenceRuns& runs);

}  // namespace kvassay::harness
