#include "harness/declared/derived_bounds.h"

#include <algorithm>
#include <cmath>

#include "harness/declared/call_sizes.h"
#include "harness/specs/reference_failure.h"

namespace kvassay::harness {
namespace {

using reference::Estimate;

constexpr int kNudgedSamples = 48;
constexpr int kFloat32Samples = 16;
constexpr double kNoiseFactor = 8;
constexpr double kRowRoundings = 4;  // For the absolute errors of fast exponentials and the like.
constexpr double kUnstableShare = 0.25;
constexpr double kUnstableFactor = 4;
constexpr double kLargestExactInteger = 0x1p53;

bool is_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// A reference need not take every changed input, such as float32 or only positive values.
std::optional<Case> if_it_runs(const auto& run) {
  try {
    return run();
  } catch (const ReferenceFailure&) {
    return std::nullopt;
  }
}

// Allows what any value within `slack` of `exact` rounds to.
Estimate rounded_within(DType dtype, double exact, double slack) {
  const auto largest = static_cast<double>(finite_range(dtype).second);
  if (!std::isfinite(slack)) return {};
  slack += std::abs(exact) * (dtype == DType::kFloat64 ? 0 : 0x1p-40);  // A tie may go either way.
  Estimate estimate{.exact = exact,
                    .low = rounded_to(dtype, std::clamp(exact - slack, -largest, largest)),
                    .high = rounded_to(dtype, std::clamp(exact + slack, -largest, largest))};
  estimate.bound = std::max(estimate.high - exact, exact - estimate.low);
  if (!std::isfinite(rounded_to(dtype, std::abs(exact) + slack)))
    estimate.overflow = static_cast<float>(rounded_to(dtype, std::copysign(HUGE_VAL, exact)));
  return estimate;
}

}  // namespace

DerivedBounds::DerivedBounds(ReferenceRuns runs, const std::vector<std::string>& copies)
    : runs_(std::move(runs)), exact_(runs_.run(runs_.inputs())) {
  const Case inputs = runs_.inputs();
  for (const TensorSpec& tensor : runs_.spec().tensors) {
    if (!exact_.has(tensor.name)) continue;
    const TensorData& result = exact_.tensor(tensor.name);
    if (is_float(result.dtype) && tensor.role != TensorSpec::Role::kOut) {
      has_non_finite_input_ |= !std::ranges::all_of(
          as_doubles(inputs.tensor(tensor.name)), [](double each) { return std::isfinite(each); });
    }
    if (!tensor.is_written()) continue;
    Spread spread{&tensor, dtype_in(runs_.spec(), tensor, runs_.call()),
                  std::ranges::count(copies, tensor.name) > 0, as_doubles(result)};
    spread.width = std::max<int64_t>(result.shape.empty() ? 1 : result.shape.back(), 1);
    spread.noise.resize(spread.exact.size() / spread.width);
    spread.is_untouched.resize(spread.exact.size());
    if (tensor.role == TensorSpec::Role::kInOut) {
      const int64_t size = element_bytes(result.dtype);
      const TensorData& before = inputs.tensor(tensor.name);
      for (int64_t i = 0; i < result.count(); ++i)
        spread.is_untouched[i] = std::equal(result.at(i), result.at(i) + size, before.at(i));
    }
    has_steps_ |= !is_float(spread.dtype) || element_bytes(spread.dtype) == 1;
    spreads_.push_back(std::move(spread));
  }
}

const std::vector<bool>& DerivedBounds::untouched(std::string_view result) const {
  return std::ranges::find(spreads_, result,
                           [](auto& each) -> std::string_view { return each.tensor->name; })
      ->is_untouched;
}

void DerivedBounds::add_sample(const Case& inputs, const Case& results,
                               bool includes_wide_integers) {
  for (Spread& spread : spreads_) {
    // An index or a count must not move as far as a 16-bit rounding of the inputs would move it.
    const bool is_quantised = element_bytes(spread.dtype) == 1 && spread.dtype != DType::kBool;
    if (!is_float(spread.dtype) && !is_quantised && !includes_wide_integers) continue;
    const TensorData& result = results.tensor(spread.tensor->name);
    const std::vector<double> values = as_doubles(result);
    TensorData given = inputs.tensor(spread.tensor->name);
    if (given.dtype != result.dtype && spread.tensor->role == TensorSpec::Role::kInOut)
      given.convert(result.dtype);
    const std::vector<double> before = as_doubles(given);
    for (size_t i = 0; i < values.size(); ++i) {
      if (spread.is_untouched[i] && !is_same_number(values[i], before[i]))
        spread.is_untouched[i] = false;
      const bool is_lost = std::isnan(values[i]);
      spread.low[i] = std::min(spread.low[i], is_lost ? -INFINITY : values[i]);
      spread.high[i] = std::max(spread.high[i], is_lost ? INFINITY : values[i]);
    }
  }
}

void DerivedBounds::add_noise(const Case& in_float64, const Case& in_float32) {
  for (Spread& spread : spreads_) {
    const std::vector<double> wide = as_doubles(in_float64.tensor(spread.tensor->name));
    const std::vector<double> narrow = as_doubles(in_float32.tensor(spread.tensor->name));
    for (size_t i = 0; i < wide.size(); ++i) {
      const double difference = std::abs(wide[i] - narrow[i]);
      double& noise = spread.noise[i / spread.width];
      if (!spread.is_untouched[i] && std::isfinite(difference)) noise = std::max(noise, difference);
    }
  }
}

void DerivedBounds::sample_once_each() {
  const Case plain = runs_.inputs();
  if (const auto narrow = if_it_runs([&] { return runs_.run_in_float32(plain); });
      narrow && runs_.unit_roundoff() >= 0x1p-24)
    add_sample(plain, *narrow, /*includes_wide_integers=*/true);
  const auto unsigned_run = if_it_runs([&] { return runs_.run(runs_.inputs(Nudge::kAbsolute)); });
  for (Spread& spread : spreads_) {
    if (unsigned_run) spread.magnitude = as_doubles(unsigned_run->tensor(spread.tensor->name));
  }
}

void DerivedBounds::sample(int index) {
  const Case coarse = runs_.inputs(index % 4 == 2 ? Nudge::kCoarseByValue : Nudge::kCoarse, index);
  const Case results = runs_.run(coarse);
  add_sample(coarse, results, /*includes_wide_integers=*/false);
  for (Spread& spread : spreads_) {
    // The reference may compute in this call what it copies in most.
    if (index == 0 && spread.is_copy)
      spread.is_copy = ReferenceRuns::only_copies(coarse, results.tensor(spread.tensor->name));
  }
  if (index < kFloat32Samples && runs_.unit_roundoff() >= 0x1p-24) {
    if (const auto narrow = if_it_runs([&] { return runs_.run_in_float32(coarse); }))
      add_noise(results, *narrow);
  }
  if (!has_steps_) return;
  const Case fine = runs_.inputs(Nudge::kFine, index);
  add_sample(fine, runs_.run(fine), /*includes_wide_integers=*/true);
}

bool DerivedBounds::widen() {
  if (samples_ == kNudgedSamples || !runs_.has_floats()) return false;
  if (samples_ == 0) sample_once_each();
  for (const int goal = std::clamp(3 * samples_, 1, kNudgedSamples); samples_ < goal; ++samples_)
    sample(samples_);
  if (samples_ == kNudgedSamples) runs_.require_junk_to_be_ignored(exact_);
  return true;
}

void DerivedBounds::estimate_floats(const Spread& spread, std::vector<Estimate>& estimates) const {
  const double own_error = std::max(runs_.narrow_error(), runs_.summation_error());
  const std::optional<Tolerance>& tolerance = spread.tensor->tolerance;
  for (size_t first = 0; first < estimates.size(); first += spread.width) {
    double row_scale = 0;
    for (size_t i = first; i < first + spread.width; ++i) {
      if (!spread.is_untouched[i] && std::isfinite(spread.exact[i]))
        row_scale = std::max(row_scale, std::abs(spread.exact[i]));
    }
    const double row_error = kRowRoundings * runs_.unit_roundoff() * row_scale +
                             runs_.underflow_error() +
                             kNoiseFactor * spread.noise[first / spread.width];
    for (size_t i = first; i < first + spread.width; ++i) {
      const double exact = spread.exact[i];
      if (spread.is_untouched[i]) continue;
      if (std::isnan(exact)) {
        if (has_non_finite_input_) estimates[i] = Estimate::non_finite();
      } else if (std::isinf(exact)) {
        if (spread.low[i] != spread.high[i]) continue;
        const bool has_infinity = std::isinf(rounded_to(spread.dtype, exact));
        estimates[i] = has_infinity ? Estimate{.exact = exact}
                                    : rounded_within(spread.dtype, std::copysign(1e300, exact), 0);
      } else if (tolerance) {
        estimates[i] = rounded_within(spread.dtype, exact,
                                      tolerance->absolute + tolerance->relative * std::abs(exact));
      } else if (spread.is_copy) {
        estimates[i] = rounded_within(spread.dtype, exact, 0);
      } else {
        double moved = std::max(spread.high[i] - exact, exact - spread.low[i]);
        // Where nudges move a result this far, a few dozen of them do not show all that it can do.
        if (moved > kUnstableShare * row_scale) moved *= kUnstableFactor;
        const double magnitude = spread.magnitude.empty() ? 0 : std::abs(spread.magnitude[i]);
        const double sum_error = std::isfinite(magnitude) ? runs_.term_error() * magnitude : 0;
        estimates[i] =
            rounded_within(spread.dtype, exact,
                           std::max(moved, own_error * std::abs(exact)) + sum_error + row_error);
      }
    }
  }
}

reference::Estimates DerivedBounds::estimates() const {
  reference::Estimates all;
  for (const Spread& spread : spreads_) {
    const std::optional<Tolerance>& tolerance = spread.tensor->tolerance;
    const auto is_huge = [](double value) { return std::abs(value) >= kLargestExactInteger; };
    // A result without estimates must equal the reference's bit for bit.
    if (spread.tensor->is_judged ||
        (!is_float(spread.dtype) &&
         ((!runs_.has_floats() && !tolerance) || std::ranges::any_of(spread.exact, is_huge))))
      continue;
    std::vector<Estimate>& estimates = all[spread.tensor->name];
    estimates.resize(spread.exact.size());
    if (is_float(spread.dtype)) estimate_floats(spread, estimates);
    for (size_t i = 0; i < estimates.size(); ++i) {
      const double exact = spread.exact[i];
      if (spread.is_untouched[i]) {
        const TensorData& given = runs_.call().tensor(spread.tensor->name);
        estimates[i] =
            Estimate::unchanged(static_cast<double>(load_number(given.dtype, given.at(i))));
      } else if (!is_float(spread.dtype) && tolerance) {
        estimates[i] = {exact, tolerance->absolute + tolerance->relative * std::abs(exact)};
      } else if (!is_float(spread.dtype)) {
        estimates[i] = {exact, spread.high[i] - spread.low[i], spread.low[i], spread.high[i]};
      }
    }
  }
  return all;
}

}  // namespace kvassay::harness
