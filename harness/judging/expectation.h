// Checks a trial against what its case states under "expect".
#pragma once

#include <optional>

#include "harness/judging/trial.h"
#include "harness/judging/unchecked.h"

namespace kvassay::harness {

// Returns the first of the case's expectations that is not met, if there is one.
std::optional<Fault> check_expectation(const Trial& trial);

// For a trial that found no fault, returns anything that the case asks for and the trial could not
// check.
Unchecked find_unchecked(const Trial& trial);

}  // namespace kvassay::harness
