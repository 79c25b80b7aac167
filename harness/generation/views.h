#pragma once

#include "harness/generation/draw.h"
#include "harness/op.h"

namespace kvassay::harness {

// Moves a call's tensors about in ways that no op may mind: off their aligned bases, with any
// stride for an extent of 1, or end to end in one allocation.
void vary_views(const Op& op, Case& call, Draw& draw);

}  // namespace kvassay::harness
