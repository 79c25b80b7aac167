#pragma once

#include <vector>

#include "core/rules.h"

namespace kvassay::guard {

// Returns every rule of the guard, for `kvassay errors`.
std::vector<Rule> all_rules();

}  // namespace kvassay::guard
