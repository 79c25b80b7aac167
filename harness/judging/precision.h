// Checks the overall precision of a float result. Each element may be within its worst-case bound
// while the RMS error is still larger than a correct kernel's. docs/float-bounds.md derives the
// limit.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "harness/backends/fault.h"
#include "harness/cases/tensor_data.h"
#include "reference/outcome.h"

namespace kvassay::harness {

// `estimates` must have one entry for each element of `values`.
std::optional<Fault> find_excess_rounding(std::string_view name,
                                          std::span<const reference::Estimate> estimates,
                                          const TensorData& values);

}  // namespace kvassay::harness
