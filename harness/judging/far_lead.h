// Runs a call that has a far lead: many slices of zeros in front of its data, which push its
// offsets past 2^31. See harness/memory/layout.h.
#pragma once

#include "harness/backends/backend.h"
#include "harness/memory/image.h"

namespace kvassay::harness {

// Runs the backend on `actual`. During the run, the call's indices are raised so that they point
// past the lead. If only a sample of the blocks runs, the elements that they leave unwritten are
// copied from `expected`. Throws Unsupported if the backend cannot run such a call.
Result run_with_far_lead(const Op& op, Backend& backend, const Image& expected,
                         const Image& actual);

}  // namespace kvassay::harness
