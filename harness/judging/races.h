#pragma once

#include <optional>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// The first race that the contract does not allow. Bad data allows any on the op's outputs but
// `status`.
std::optional<Fault> find_forbidden_race(const Op& op, const Binding& memory, bool is_bad_data,
                                         const Races& races);

}  // namespace kvassay::harness
