#pragma once

#include <string>

#include "harness/declared/spec.h"

namespace kvassay::harness {

// The op's arguments and sizes for a person, a line for each.
std::string describe_spec(const Spec& spec);

}  // namespace kvassay::harness
