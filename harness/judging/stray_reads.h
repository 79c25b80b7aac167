// Where nothing watches a kernel's loads, a stray one shows when the memory that the result does
// not need is changed, and the result changes with it.
#pragma once

#include <optional>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// `after` is what the backend has made of `before`.
std::optional<Fault> find_stray_read(const Op& op, Backend& backend, const Image& before,
                                     const Image& after);

}  // namespace kvassay::harness
