// Runs a call that has a far lead, which harness/memory/layout.h explains.
#pragma once

#include "harness/backends/backend.h"
#include "harness/memory/image.h"

namespace kvassay::harness {

// Runs the backend on `actual`, with the call's indices moved past the lead meanwhile. Where only
// a sample of the blocks has run, what those left unwritten is taken from `expected`. Throws
// Unsupported if the backend cannot run such a call.
Result run_with_far_lead(const Op& op, Backend& backend, const Image& expected,
                         const Image& actual);

}  // namespace kvassay::harness
