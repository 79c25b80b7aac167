#include "ops/canary/violations.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "core/arithmetic.h"
#include "harness/judging/memory_comparison.h"
#include "ops/common/cells.h"
#include "reference/violations.h"

namespace kvassay::ops {
namespace {

using reference::Violation;

constexpr size_t kReasonsField = 7;

const reference::Violations& violations_of(const Sides<CanaryContext>& sides) {
  return std::any_cast<const reference::Violations&>(sides.outcome.details);
}

Violation load_row(const Tensor& ring, int64_t row) {
  Violation values{};
  std::copy_n(&cell(ring, row, 0), values.size(), values.begin());
  return values;
}

void store_row(const Tensor& ring, int64_t row, const Violation& values) {
  std::ranges::copy(values, &cell(ring, row, 0));
}

using RowTest = std::function<bool(const Violation&)>;

// The ring must hold each of the reference's rows for which `is_required` is true. It may also hold
// up to `most_open` other rows for which `is_open` is true.
void judge(const Sides<CanaryContext>& sides, const RowTest& is_required, const RowTest& is_open,
           int64_t most_open, MemoryComparison& comparison) {
  std::multiset<Violation> missing;
  for (const Violation& row : violations_of(sides).rows) {
    if (is_required(row)) missing.insert(row);
  }
  const int64_t first = cell<int32_t>(sides.before.violation_write_index);
  const int64_t count = cell<int32_t>(sides.actual.violation_write_index);
  const int64_t least = std::min(first + std::ssize(missing), kInt32Max);
  const int64_t most = std::min(least + most_open, kInt32Max);
  if (count < least || count > most) {
    return comparison.fail("the wrong number of violations",
                           fmt::format("violation_write_index: expected {}{}, got {}",
                                       least == most   ? ""
                                       : count < least ? "at least "
                                                       : "at most ",
                                       count < least ? least : most, count));
  }

  const int64_t capacity = sides.before.violation_ring.shape[0];
  const int64_t reference_count = cell<int32_t>(sides.expected.violation_write_index);
  for (int64_t row = first; row < std::min(std::max(count, reference_count), capacity); ++row) {
    const Violation got = load_row((row < count ? sides.actual : sides.before).violation_ring, row);
    store_row(sides.expected.violation_ring, row, got);
    if (row >= count) continue;
    if (const auto match = missing.find(got); match != missing.end()) {
      missing.erase(match);
    } else if (!is_open(got)) {
      return comparison.fail("a wrong row in violation_ring",
                             describe_stranger(got, missing, kViolationWords));
    }
  }
  // A violation may be missing only if it was counted after the ring was full.
  if (count < kInt32Max && std::ssize(missing) > count - std::clamp(capacity, first, count)) {
    return comparison.fail("a violation is missing",
                           "expected " + describe_row(*missing.begin(), kViolationWords));
  }
  comparison.accept("violation_write_index");
  comparison.require_equal("violation_ring");
}

}  // namespace

std::string describe_row(std::span<const int64_t> row, std::string_view columns) {
  std::vector<std::string> parts;
  for (const int64_t value : row)
    parts.push_back(
        fmt::format("{}={}", nth_name(columns, std::ssize(parts)), integer_text(value)));
  return fmt::format("{}", fmt::join(parts, " "));
}

void reconcile_violations(const Sides<CanaryContext>& sides, const OpenViolations& open,
                          MemoryComparison& comparison) {
  const bool can_count = cell<int32_t>(sides.before.violation_write_index) >= 0;
  if (!sides.outcome.bad_data) {
    const auto is_open = [&](const Violation& row) { return open.slots.contains(row[kSlotField]); };
    if (can_count) judge(sides, std::not_fn(is_open), is_open, open.most, comparison);
    return;
  }
  // On bad data the call must still be counted, and each bad index reported. Everything else is
  // unspecified.
  comparison.require_equal("kernel_run_counter");
  const auto is_bad_index = [](const Violation& row) {
    return row[kReasonsField] == kReasonBadIndex;
  };
  const auto is_open = [&](const Violation& row) {
    return !is_bad_index(row) || !violations_of(sides).entries_are_known;
  };
  if (can_count) judge(sides, is_bad_index, is_open, kInt32Max, comparison);
}

}  // namespace kvassay::ops
