#pragma once

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"
#include "harness/memory/image.h"

namespace kvassay::harness {

// Called once a single call has passed, while the image that the backend was given still lives. The
// backend is then run only once, so a plug-in's stray reads are not looked for. Floats are held
// only to their bounds, since a benchmark's peers may trade precision for speed.
using AfterPass = std::function<void(const Verdict&)>;

// Runs a case on the reference and on `backend`, and holds the backend to the reference and to what
// the case expects. After a failure, the backend may be unfit for another case.
Verdict run_case(const Case& call, Backend& backend, Packing packing = Packing::kGuarded,
                 const AfterPass& after_pass = {});

// Calls that are given the same `memory` run at the same addresses, if their layouts are equal.
Verdict run_case(const Case& call, Backend& backend, KeptMemory& memory);

// What the reference makes of the call.
CallKind kind_of(const Case& call);

}  // namespace kvassay::harness
