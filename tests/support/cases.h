#pragma once

#include <cstdint>

#include "harness/specs/op.h"

namespace kvassay::testing {

// What the fuzzer would make of one random input, for the emulator.
harness::Case fuzzed_case(uint64_t seed, const harness::Op* only_op = nullptr);

}  // namespace kvassay::testing
