#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "harness/cases/case.h"

namespace kvassay::harness {

// The values that a kernel supports for one size or scalar: `list` if that is not empty, and
// otherwise a range.
struct Allowed {
  bool contains(int64_t value) const;
  // The first allowed value from `value` up, or else the largest allowed value.
  int64_t at_or_above(int64_t value) const;
  // The first allowed value from `value` down, or else the least allowed value.
  int64_t at_or_below(int64_t value) const;
  std::string text() const;

  Integers list = {};  // Ascending.
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
  int64_t step = 1;  // The range holds low, low + step, and so on.
};

// Returns the values that both allow, or nothing if there are none.
std::optional<Allowed> intersection(const Allowed& first, const Allowed& second);

// The limits within which a generator must stay, for a kernel that supports only part of an op.
struct Bounds {
  ByName<Allowed> sizes = {};
  ByName<std::pair<double, double>> reals = {};  // Closed ranges.
  // The supported dtypes. If no float is listed then all floats are supported, and likewise for
  // integers.
  std::vector<DType> dtypes = {};

  bool takes(DType dtype) const;
};

}  // namespace kvassay::harness
