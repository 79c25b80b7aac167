#pragma once

#include <string>

#include "harness/declared/spec.h"

namespace kvassay::harness {

// Describes the op's arguments and sizes for a reader, with one line for each.
std::string describe_spec(const Spec& spec);

}  // namespace kvassay::harness
