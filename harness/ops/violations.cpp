#include "harness/ops/violations.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "core/arithmetic.h"
#include "harness/judging/comparison.h"
#include "harness/ops/canary_fields.h"
#include "harness/ops/cells.h"

namespace kvassay::harness {
namespace {

using reference::Violation;

constexpr size_t kSlotField = 1;
constexpr size_t kReasonsField = 7;

std::string describe(const Violation& row) {
  std::vector<std::string> parts(row.size());
  for (size_t field = 0; field < row.size(); ++field) {
    parts[field] = fmt::format("{}={}", nth_name(kViolationWords, static_cast<int64_t>(field)),
                               integer_text(row.at(field)));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

Violation load_row(const Tensor& ring, int64_t row) {
  Violation values{};
  std::copy_n(&cell(ring, row, 0), values.size(), values.begin());
  return values;
}

void store_row(const Tensor& ring, int64_t row, const Violation& values) {
  std::ranges::copy(values, &cell(ring, row, 0));
}

std::string describe_stranger(const Violation& row, const std::multiset<Violation>& missing) {
  std::string text = "got      " + describe(row);
  const auto same_slot = std::ranges::find(
      missing, row[kSlotField], [](const Violation& candidate) { return candidate[kSlotField]; });
  return same_slot == missing.end() ? text : "expected " + describe(*same_slot) + "\n" + text;
}

using RowTest = std::function<bool(const Violation&)>;

// Of the reference's rows, those that are `required` must be there. Up to `most_open` others may
// be, if they are `open`.
void judge(const Sides<CanaryContext>& sides, const RowTest& is_required, const RowTest& is_open,
           int64_t most_open, Comparison& comparison) {
  std::multiset<Violation> missing;
  for (const Violation& row : sides.outcome.violations) {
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
      return comparison.fail("a wrong row in violation_ring", describe_stranger(got, missing));
    }
  }
  // Each that is missing needs a place in the count that the ring had no room for.
  if (count < kInt32Max && std::ssize(missing) > count - std::clamp(capacity, first, count)) {
    return comparison.fail("a violation is missing", "expected " + describe(*missing.begin()));
  }
  comparison.accept("violation_write_index");
  comparison.require_equal("violation_ring");
}

}  // namespace

void reconcile_violations(const Sides<CanaryContext>& sides, const OpenViolations& open,
                          Comparison& comparison) {
  const bool can_count = cell<int32_t>(sides.before.violation_write_index) >= 0;
  if (!sides.outcome.bad_data) {
    const auto is_open = [&](const Violation& row) { return open.slots.contains(row[kSlotField]); };
    if (can_count) judge(sides, std::not_fn(is_open), is_open, open.most, comparison);
    return;
  }
  // On bad data the call is still counted, and each bad index reported. All else is open.
  comparison.require_equal("kernel_run_counter");
  const auto is_bad_index = [](const Violation& row) {
    return row[kReasonsField] == kReasonBadIndex;
  };
  const auto is_open = [&](const Violation& row) {
    return !is_bad_index(row) || !sides.outcome.entries_are_known;
  };
  if (can_count) judge(sides, is_bad_index, is_open, kInt32Max, comparison);
}

}  // namespace kvassay::harness
