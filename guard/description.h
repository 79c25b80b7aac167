#pragma once

#include <string>

#include "guard/guard.h"

namespace kvassay::guard {

// Says what a guard checks and what it does not. `checked` is what checked() has made of `given`.
std::string describe_checks(const GuardConfig& given, const GuardConfig& checked);

}  // namespace kvassay::guard
