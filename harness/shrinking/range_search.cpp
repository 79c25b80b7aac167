#include "harness/shrinking/range_search.h"

#include <algorithm>
#include <bit>
#include <set>

#include "core/arithmetic.h"

namespace kvassay::harness {
namespace {

// Larger sizes are tried at each power of two up to this.
constexpr int64_t kLargestTile = 256;
// Longer periods are tried only if they are powers of two.
constexpr int64_t kLongestOddPeriod = 17;

bool is_too_large_to_vary(const Knob& knob) {
  return knob.value > kInt64Max / 8 || knob.value < kInt64Min / 8;
}

}  // namespace

// Bisects between a value that fails and one that passes, and returns the failing value at the
// edge.
int64_t RangeSearch::bisect(const Knob& knob, int64_t failing, int64_t passing) const {
  for (;;) {
    const int64_t half = (passing - failing) / knob.step / 2 * knob.step;
    if (half == 0) return failing;
    const int64_t middle = failing + half;
    (fails(knob.set(middle)) ? failing : passing) = middle;
  }
}

// Bisection may end on an isolated value at which a different fault shows. If the value before that
// one passes, the search starts again from there.
int64_t RangeSearch::find_end_of_failures(const Knob& knob, int64_t failing,
                                          int64_t passing) const {
  const int64_t back = passing > failing ? -knob.step : knob.step;
  for (;;) {
    const int64_t edge = bisect(knob, failing, passing);
    passing = edge + back;
    if (edge == failing || passing == failing || !passes(knob.set(passing))) return edge;
  }
}

// Tries `values` in order, which must lead away from the knob's own value. If one passes, returns
// the last failing value before it.
std::optional<int64_t> RangeSearch::find_edge(const Knob& knob, const Integers& values) const {
  int64_t failing = knob.value;
  for (const int64_t value : values) {
    const Outcome outcome = outcome_of_(knob.set(value));
    if (outcome == Outcome::kPasses) return find_end_of_failures(knob, failing, value);
    if (outcome == Outcome::kFails) failing = value;
  }
  return std::nullopt;
}

Integers RangeSearch::smaller_values(const Knob& knob) const {
  const int64_t steps = knob.value / knob.step;
  std::set<int64_t, std::greater<>> values;
  for (const int64_t fewer : {int64_t{1}, (steps + 1) / 2, steps - 1, steps}) {
    if (fewer > 0 && fewer <= steps) values.insert(knob.value - fewer * knob.step);
  }
  // Try every smaller value if there are not many, because few of them may be valid, as when the
  // heads must be a multiple of the KV heads.
  constexpr int64_t kMostStepsToTryAll = 32;
  if (steps <= kMostStepsToTryAll && !traits_.is_failing_slow) {
    for (int64_t fewer = 1; fewer < steps; ++fewer) values.insert(knob.value - fewer * knob.step);
  }
  return {values.begin(), values.end()};
}

Integers RangeSearch::larger_values(const Knob& knob) const {
  Integers values{knob.value + knob.step};
  if (traits_.is_failing_slow) return values;
  values.insert(values.end(), {knob.value + 2 * knob.step, knob.value + 3 * knob.step});
  for (int64_t power = 1; power <= std::max(kLargestTile, 2 * knob.value); power *= 2) {
    if (power > values.back() && (power - knob.value) % knob.step == 0) values.push_back(power);
  }
  return values;
}

// Returns the period with which the failing range repeats, or 0. For example, a fault in the last,
// partial tile shows again with each further tile.
int64_t RangeSearch::find_period(const Knob& knob, const Need& range) const {
  for (int64_t steps = (range.high - range.low) / knob.step + 2; steps <= 4 * kLargestTile;
       ++steps) {
    if (steps > kLongestOddPeriod && !std::has_single_bit(static_cast<uint64_t>(steps))) continue;
    const int64_t period = steps * knob.step;
    const int64_t second = std::min(range.low + knob.step, range.high);
    const auto fails_at = [&](int64_t value) { return fails(knob.set(value + period)); };
    if (std::ranges::all_of(std::set{range.low, second, range.high, range.low + period},
                            fails_at) &&
        passes(knob.set(range.high + period + knob.step)))
      return period;
  }
  return 0;
}

// Whether the upper limit `high` is probably not real. Repeating slices dilutes a small float
// error, until at some size it is within its bound. A real limit of a kernel lies close to the
// failing call, or at a power of two.
bool RangeSearch::is_where_an_error_fades(const Knob& knob, int64_t high) const {
  const auto is_power = [](int64_t value) {
    return std::has_single_bit(static_cast<uint64_t>(value));
  };
  return high - knob.value > kLongestOddPeriod * knob.step && !is_power(high) &&
         !is_power(high + 1) && traits_.has_floats;
}

// The search for an edge is slow, so it starts only if one of two trial runs passes.
std::optional<int64_t> RangeSearch::find_hidden_edge(const Knob& roomy) const {
  const int64_t far = std::max(kLargestTile, roomy.value + 2 * roomy.step);
  if (!passes(roomy.set(roomy.value + roomy.step)) &&
      !passes(roomy.set(far - (far - roomy.value) % roomy.step)))
    return std::nullopt;
  return find_edge(roomy, larger_values(roomy));
}

std::optional<Need> RangeSearch::find_range(const Knob& knob, std::optional<int64_t> low,
                                            std::vector<Knob> roomy_knobs) const {
  if (is_too_large_to_vary(knob))
    return Need{.feature = knob.feature, .low = knob.value, .high = knob.value};
  std::optional<int64_t> high = find_edge(knob, larger_values(knob));
  for (const Knob& roomy : roomy_knobs) {
    if (!high) high = find_hidden_edge(roomy);
  }
  if (high && is_where_an_error_fades(knob, *high)) high.reset();
  if (!low && !high) return std::nullopt;
  Need need{.feature = knob.feature,
            .low = low.value_or(Need::kNoLow),
            .high = high.value_or(Need::kNoHigh),
            .is_distinctive = high || *low > knob.step};
  roomy_knobs.insert(roomy_knobs.begin(), knob);
  for (const Knob& each : roomy_knobs) {
    if (low && high && need.period == 0) need.period = find_period(each, need);
  }
  return need;
}

std::optional<int64_t> RangeSearch::find_least(const Knob& knob) const {
  return is_too_large_to_vary(knob) ? std::nullopt : find_edge(knob, smaller_values(knob));
}

}  // namespace kvassay::harness
