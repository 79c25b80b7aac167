// Estimates the most host memory, in bytes, that it takes to hold a case, run it on the reference
// and on a backend, and compare the two. All sums saturate.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "harness/cases/case.h"

namespace kvassay::harness {

// Returns the part that follows from the tensors' dtypes, shapes and layouts. It is known before
// their values are read.
int64_t memory_for_shapes(const Case& source);

// Returns the whole estimate. It needs the tensors' values, because they decide which rows of a
// pool are touched, and the emulator keeps a record for every word that a kernel touches.
int64_t memory_to_run(const Case& source, bool is_emulated);

// Throws FileError if `bytes` is over the limit. `subject` is the start of the message.
void require_memory(std::string_view subject, int64_t bytes, int64_t max_memory,
                    const std::string& key = {});

}  // namespace kvassay::harness
