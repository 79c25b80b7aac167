#pragma once

#include "harness/declared/spec.h"

namespace kvassay::harness {

// Completes a spec that has just been read: it resolves each name that one part has for another,
// and adds the sizes and the constraints that the arguments imply. Throws FileError.
void link(Spec& spec);

}  // namespace kvassay::harness
