// Treats a workload that fails its check as one more failing case, so that it is grouped by its
// cause with the night's other failures.
#pragma once

#include "bench/results.h"
#include "campaign/stages/stage_context.h"
#include "harness/specs/workload.h"

namespace kvassay::campaign {

// Records whether the workload has passed its check, which `row` says. If it has failed, and its
// call fails in the same way on `tested`, that failure is added to the night's. Returns true if the
// workload then needs no finding of its own.
bool enter_workload_check(StageContext& context, BackendUnderTest& tested,
                          const harness::Workload& workload, const bench::Row& row);

}  // namespace kvassay::campaign
