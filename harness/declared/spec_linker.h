#pragma once

#include "harness/declared/spec.h"

namespace kvassay::harness {

// Completes a spec that has just been read. Resolves the names by which its parts refer to each
// other, and adds the sizes and constraints that the arguments imply. Throws FileError.
void link(Spec& spec);

}  // namespace kvassay::harness
