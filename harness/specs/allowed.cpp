#include "harness/specs/allowed.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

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

int64_t Allowed::at_or_below(int64_t value) const {
  if (!list.empty()) return *std::prev(std::upper_bound(list.begin() + 1, list.end(), value));
  value = std::clamp(value, low, high);
  return value - static_cast<int64_t>((static_cast<uint64_t>(value) - low) % step);
}

std::optional<Allowed> intersection(const Allowed& first, const Allowed& second) {
  if (first.list.empty() && !second.list.empty()) return intersection(second, first);
  Allowed both{.list = first.list};
  if (!first.list.empty()) {
    std::erase_if(both.list, [&](int64_t value) { return !second.contains(value); });
    return both.list.empty() ? std::nullopt : std::optional(both);
  }
  if (first.step < second.step) return intersection(second, first);
  both.low = first.at_or_above(std::max(first.low, second.low));
  both.high = std::min(first.high, second.high);
  both.step = saturating_multiply(first.step / std::gcd(first.step, second.step), second.step);
  // The two ranges meet within one common step, if they ever do.
  constexpr int64_t kMostSteps = 1 << 20;
  for (int64_t left = std::min(second.step, kMostSteps); left > 0 && both.low <= both.high;
       --left) {
    if (second.contains(both.low)) return both;
    both.low = saturating_add(both.low, first.step);
  }
  return std::nullopt;
}

std::string Allowed::text() const {
  if (!list.empty()) return fmt::format("{}", fmt::join(list, ", "));
  if (low == kInt64Min) return fmt::format("at most {}", high);
  if (high == kInt64Max && step == 1) return fmt::format("at least {}", low);
  return fmt::format("{} to {}{}", low, high, step > 1 ? fmt::format(" in steps of {}", step) : "");
}

bool Bounds::takes(DType dtype) const {
  const auto is_alike = [&](DType other) { return is_float(other) == is_float(dtype); };
  return std::ranges::count(dtypes, dtype) > 0 || std::ranges::none_of(dtypes, is_alike);
}

}  // namespace kvassay::harness
