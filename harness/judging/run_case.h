#pragma once

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"
#include "harness/memory/image.h"

namespace kvassay::harness {

// A callback for when a single call has passed. The image that the backend was given is still alive
// at that point. With a callback, the backend runs only once, so a plug-in's stray reads are not
// looked for. Floats are then checked only against their bounds, since a benchmark's peers may
// trade precision for speed.
using AfterPass = std::function<void(const Verdict&)>;

// Runs a case on the reference and on `backend`, and checks the backend's results against the
// reference's and against what the case expects. After a failure, the backend may be unfit to run
// another case.
Verdict run_case(const Case& call, Backend& backend, Packing packing = Packing::kGuarded,
                 const AfterPass& after_pass = {});

// Calls that are given the same `memory` run at the same addresses, if their layouts are equal.
Verdict run_case(const Case& call, Backend& backend, KeptMemory& memory);

// Runs the reference to learn whether the call is valid, is refused or holds bad data.
CallKind kind_of(const Case& call);

}  // namespace kvassay::harness
