#pragma once

#include <cstdint>
#include <string_view>

#include "harness/cases/case.h"

namespace kvassay::testing {

// What the fuzzer would make of one random input, over all ops.
harness::Case fuzzed_case(uint64_t seed, std::string_view backend = "emulator");

}  // namespace kvassay::testing
