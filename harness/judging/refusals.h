// Compares the error that a call raised with the one that it should have raised.
#pragma once

#include <optional>

#include "core/error.h"
#include "harness/backends/fault.h"
#include "harness/cases/case.h"

namespace kvassay::harness {

// Returns a fault unless neither error is present, or `got` matches each part that `wanted` states.
std::optional<Fault> check_refusal(const std::optional<ExpectedError>& wanted,
                                   const std::optional<Error>& got);

std::optional<ExpectedError> as_expected(const std::optional<Error>& error);

}  // namespace kvassay::harness
