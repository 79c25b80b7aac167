// Judges the violation ring. Its rows may come in any order, and if it overflows, any of the
// violations may be the ones that fit.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <span>
#include <unordered_set>

#include "core/ops/canary.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

inline constexpr size_t kSlotField = 1;

std::string describe_row(std::span<const int64_t> row, std::string_view columns);

// Describes an unexpected row. If a missing row has the same slot, that one is shown above it.
template <class Row>
std::string describe_stranger(const Row& row, const std::multiset<Row>& missing,
                              std::string_view columns) {
  std::string text = "got      " + describe_row(row, columns);
  const auto same_slot =
      std::ranges::find(missing, row[kSlotField], [](const Row& each) { return each[kSlotField]; });
  return same_slot == missing.end() ? text
                                    : "expected " + describe_row(*same_slot, columns) + "\n" + text;
}

// Violations that the contract leaves unspecified in a valid call.
struct OpenViolations {
  std::unordered_set<int64_t> slots;
  int64_t most = 0;
};

void reconcile_violations(const Sides<CanaryContext>& sides, const OpenViolations& open,
                          MemoryComparison& comparison);

template <class Args>
Sides<CanaryContext> contexts_of(const Sides<Args>& sides) {
  return {sides.before.context, sides.expected.context, sides.actual.context, sides.outcome};
}

}  // namespace kvassay::ops
