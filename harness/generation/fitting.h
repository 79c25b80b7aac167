// Changes a generated call so that a plug-in takes it.
#pragma once

#include "harness/generation/draw.h"
#include "harness/specs/support.h"

namespace kvassay::harness {

// Whether the call may keep what the kernel has neither promised nor ruled out.
enum class Liberties : uint8_t { kNone, kAll };

// Removes the arguments that the kernel does not take, and moves its scalars within their limits.
void fit_arguments(Case& call, const Support& support, Draw& draw);
// The same, and fits the layouts of its tensors, its stream and its graph too.
void fit_call(Case& call, const Support& support, Liberties liberties, Draw& draw);

}  // namespace kvassay::harness
