#pragma once

#include <string>

#include "guard/guard.h"

namespace kvassay::guard {

// Lists what a guard checks and what it does not. `checked` is the result of checked(given).
std::string describe_checks(const GuardConfig& given, const GuardConfig& checked);

}  // namespace kvassay::guard
