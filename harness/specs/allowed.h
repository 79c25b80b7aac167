#pragma once

#include <cstdint>
#include <string>

#include "core/arithmetic.h"
#include "harness/cases/tensor_data.h"

namespace kvassay::harness {

// The values that a kernel takes for one size or scalar: a list, or else a range.
struct Allowed {
  bool contains(int64_t value) const;
  int64_t at_or_above(int64_t value) const;  // The largest, if none is.
  std::string text() const;

  Integers list = {};  // Ascending.
  int64_t low = kInt64Min;
  int64_t high = kInt64Max;
  int64_t step = 1;  // From `low`.
};

}  // namespace kvassay::harness
