#include "harness/specs/allowed.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/arithmetic.h"

namespace kvassay::harness {

bool Allowed::contains(int64_t value) const { return at_or_above(value) == value; }

int64_t Allowed::at_or_above(int64_t value) const {
  if (!list.empty()) return *std::lower_bound(list.begin(), list.end() - 1, value);
  value = std::clamp(value, low, high);
  const auto past = static_cast<int64_t>((static_cast<uint64_t>(value) - low) % step);
  if (past == 0) return value;
  return saturating_add(value - past, step) <= high ? value - past + step : value - past;
}

std::string Allowed::text() const {
  if (!list.empty()) return fmt::format("{}", fmt::join(list, ", "));
  if (low == kInt64Min) return fmt::format("at most {}", high);
  return fmt::format("{} to {}{}", low, high, step > 1 ? fmt::format(" in steps of {}", step) : "");
}

bool Bounds::takes(DType dtype) const {
  const auto is_alike = [&](DType other) { return is_float(other) == is_float(dtype); };
  return std::ranges::count(dtypes, dtype) > 0 || std::ranges::none_of(dtypes, is_alike);
}

}  // namespace kvassay::harness
