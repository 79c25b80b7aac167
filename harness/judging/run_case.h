#pragma once

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// Called once a single call has passed, while the image that the backend was given still lives. The
// backend is then run only once, so a plug-in's stray reads are not looked for.
using AfterPass = std::function<void(const Verdict&)>;

// Runs a case on the reference and on `backend`, and holds the backend to the reference and to what
// the case expects. After a failure, the backend may be unfit for another case.
Verdict run_case(const Case& call, Backend& backend, Packing packing = Packing::kGuarded,
                 const AfterPass& after_pass = {});

// What the reference makes of the call.
CallKind kind_of(const Case& call);

}  // namespace kvassay::harness
