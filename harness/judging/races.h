#pragma once

#include <optional>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// Returns the first race that the op's contract does not allow. On bad data, races are allowed on
// every output except `status`.
std::optional<Fault> find_forbidden_race(const Op& op, const Binding& memory, bool is_bad_data,
                                         const Races& races);

}  // namespace kvassay::harness
