#pragma once

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// Runs a case on the reference and on `backend`, and holds the backend to the reference and to what
// the case expects. After a failure, the backend may be unfit for another case.
Verdict run_case(const Case& call, Backend& backend, Packing packing = Packing::kGuarded);

// What the reference makes of the call.
CallKind kind_of(const Case& call);

}  // namespace kvassay::harness
