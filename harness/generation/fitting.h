#pragma once

#include "harness/generation/draw.h"
#include "harness/specs/support.h"

namespace kvassay::harness {

// Changes a generated call into one that a plug-in's kernel takes, as far as that is cheap.
void fit_call(Case& call, const Support& support, Draw& draw);

}  // namespace kvassay::harness
