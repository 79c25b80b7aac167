// Changes a generated call so that a plug-in supports it.
#pragma once

#include "harness/generation/draw.h"
#include "harness/specs/support.h"

namespace kvassay::harness {

// Whether the call may keep its *liberties*. These are features, such as odd strides, that the
// kernel has neither promised nor ruled out.
enum class Liberties : uint8_t { kNone, kAll };

// Removes the arguments that the kernel does not take, and moves its scalars within their limits.
void fit_arguments(Case& call, const Support& support, Draw& draw);
// Like fit_arguments(), but also fits the tensors' layouts, the stream and the use of a graph.
void fit_call(Case& call, const Support& support, Liberties liberties, Draw& draw);

}  // namespace kvassay::harness
