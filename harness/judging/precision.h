// The second float check. Each element may be within its worst-case bound, and all together still
// have more error than a sound kernel makes. docs/float-bounds.md derives the limit.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "harness/backends/fault.h"
#include "harness/cases/tensor_data.h"
#include "reference/outcome.h"

namespace kvassay::harness {

// `estimates` has one for each of the values.
std::optional<Fault> find_excess_rounding(std::string_view name,
                                          std::span<const reference::Estimate> estimates,
                                          const TensorData& values);

}  // namespace kvassay::harness
