// Finds out-of-bounds reads where no tool watches a kernel's loads. The call is rerun with other
// bytes in the memory that it should not need. If its result changes, it has read those bytes.
#pragma once

#include <optional>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// `before` and `after` are the call's memory before and after the backend's run.
std::optional<Fault> find_stray_read(const Op& op, Backend& backend, const Image& before,
                                     const Image& after);

}  // namespace kvassay::harness
