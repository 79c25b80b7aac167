// Holds a trial to what its case states under "expect".
#pragma once

#include <optional>

#include "harness/judging/trial.h"
#include "harness/judging/unchecked.h"

namespace kvassay::harness {

// The first thing that the case expects and that is not true. Nothing if it expects nothing.
std::optional<Fault> check_expectation(const Trial& trial);

// What the case asks for that a trial without a fault has not shown to be true.
Unchecked find_unchecked(const Trial& trial);

}  // namespace kvassay::harness
