#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "harness/cases/case.h"

namespace kvassay::harness {

// The values that a kernel takes for one size or scalar: a list, or else a range.
struct Allowed {
  bool contains(int64_t value) const;
  int64_t at_or_above(int64_t value) const;  // The largest, if none is.
  int64_t at_or_below(int64_t value) const;  // The least, if none is.
  std::string text() const;

  Integers list = {};  // Ascending.
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
  int64_t step = 1;  // From `low`.
};

// The values that both allow. Nothing if there are none.
std::optional<Allowed> intersection(const Allowed& first, const Allowed& second);

// What a generator has to keep to, for a kernel that takes less than the op does.
struct Bounds {
  ByName<Allowed> sizes = {};
  ByName<std::pair<double, double>> reals = {};  // Closed ranges.
  // Of the floats, and of the integers: all of them if none is listed.
  std::vector<DType> dtypes = {};

  bool takes(DType dtype) const;
};

}  // namespace kvassay::harness
