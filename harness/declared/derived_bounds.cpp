#include "harness/declared/derived_bounds.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "harness/declared/call_sizes.h"
#include "harness/declared/lone_values.h"
#include "harness/specs/reference_failure.h"

namespace kvassay::harness {
namespace {

using reference::Estimate;

constexpr int kNudgedSamples = 48;
constexpr int kSamplesToSettle = 3;
constexpr int kFloat32Samples = 16;
constexpr double kNoiseFactor = 8;
constexpr double kRowRoundings = 4;  // For the absolute errors of fast exponentials and the like.
constexpr double kUnstableShare = 0.25;
constexpr double kUnstableFactor = 4;
constexpr double kLargestExactInteger = 0x1p53;

// Returns nothing if the reference fails. It need not accept every changed input, such as float32
// or only positive values.
template <class Run>
std::optional<std::invoke_result_t<Run>> if_it_runs(const Run& run) {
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
    : runs_(std::move(runs)), exact_(runs_.run(runs_.plain_inputs())) {
  for (const TensorSpec& tensor : runs_.spec().tensors) {
    if (!tensor.is_written() || !exact_.has(tensor.name)) continue;
    const DType dtype = dtype_in(runs_.spec(), tensor, runs_.call());
    has_steps_ |= !is_float(dtype) || element_bytes(dtype) == 1;
    results_.push_back(
        {&tensor, dtype, std::ranges::count(copies, tensor.name) > 0,
         Spread(tensor, runs_.plain_inputs().tensor(tensor.name), exact_.tensor(tensor.name))});
  }
}

std::vector<bool> DerivedBounds::written_elements(std::string_view name) const {
  std::vector<bool> is_written(exact_.tensor(name).count());
  for (const Result& result : results_) {
    if (result.tensor->name != name) continue;
    for (size_t row = 0; row < result.spread.rows().size(); ++row) {
      int64_t place = result.spread.rows()[row].first;
      for (const Spread::Element& element : result.spread.elements_of(row))
        is_written[place++] = element.is_written;
    }
  }
  return is_written;
}

void DerivedBounds::add_sample(const Case& inputs, const Case& results,
                               bool includes_wide_integers) {
  for (Result& result : results_) {
    // An index or a count must not move as far as a 16-bit rounding of the inputs would move it.
    const bool is_quantised = element_bytes(result.dtype) == 1 && result.dtype != DType::kBool;
    if (is_float(result.dtype) || is_quantised || includes_wide_integers)
      result.spread.add_sample(inputs.tensor(result.tensor->name),
                               results.tensor(result.tensor->name));
  }
}

void DerivedBounds::sample_once_each() {
  // A reference with random results would widen the bounds until any kernel passed.
  if (const std::optional<std::string> mistake = runs_.find_chance_in(exact_))
    throw ReferenceFailure(*mistake);
  position_error_ = runs_.position_error();
  term_error_ = runs_.term_error();
  // Several steps are tried, because a single one may cross the peak of a sine wave and change
  // nothing.
  for (const int64_t step : position_error_ > 0 ? Integers{-2, -1, 1, 2} : Integers{}) {
    if (std::optional<Case> moved =
            if_it_runs([&] { return runs_.run(runs_.with_positions_moved(step)); }))
      at_next_positions_.push_back(*std::move(moved));
  }
  without_signs_ = if_it_runs([&] { return runs_.run(runs_.inputs(Nudge::kAbsolute)); });
  if (runs_.unit_roundoff() < 0x1p-24) return;
  const Case narrow = runs_.in_float32(runs_.plain_inputs());
  if (const std::optional<Case> results = if_it_runs([&] { return runs_.run(narrow); }))
    add_sample(narrow, *results, /*includes_wide_integers=*/true);
}

void DerivedBounds::sample(int index) {
  const Case coarse = runs_.inputs(index % 4 == 2 ? Nudge::kCoarseByValue : Nudge::kCoarse, index);
  const Case results = runs_.run(coarse);
  add_sample(coarse, results, /*includes_wide_integers=*/false);
  std::optional<Case> narrow;
  if (index < kFloat32Samples && runs_.unit_roundoff() >= 0x1p-24)
    narrow = if_it_runs([&] { return runs_.run(runs_.in_float32(coarse)); });
  for (Result& result : results_) {
    const TensorData& values = results.tensor(result.tensor->name);
    if (narrow) result.spread.add_noise(values, narrow->tensor(result.tensor->name));
    // The reference may compute a result in this call that it only copies in most others.
    if (index == 0 && result.is_copy) result.is_copy = ReferenceRuns::only_copies(coarse, values);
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
  if (samples_ < kNudgedSamples) return true;
  runs_.require_junk_to_be_ignored(exact_);
  if (auto errors = if_it_runs([&] { return errors_hidden_by_lone_values(runs_); }))
    hidden_errors_ = *std::move(errors);
  return true;
}

Estimate DerivedBounds::estimate_float(const Result& result, const Spread::Element& element,
                                       int64_t place, double row_scale, double row_noise) const {
  const double exact = element.exact;
  if (std::isnan(exact)) return runs_.has_non_finite_input() ? Estimate::non_finite() : Estimate{};
  if (std::isinf(exact)) {
    if (element.low != element.high) return {};
    if (std::isinf(rounded_to(result.dtype, exact))) return {.exact = exact};
    return rounded_within(result.dtype, std::copysign(1e300, exact), 0);
  }
  if (const std::optional<Tolerance>& tolerance = result.tensor->tolerance)
    return rounded_within(result.dtype, exact, tolerance->at(exact));
  if (result.is_copy) return rounded_within(result.dtype, exact, 0);

  double moved = std::max(element.high - exact, exact - element.low);
  if (const auto hidden = hidden_errors_.find(result.tensor->name); hidden != hidden_errors_.end())
    moved = std::max(moved, hidden->second[place]);
  // A result that nudges move this far is unstable, and a few dozen samples do not show its whole
  // range.
  if (moved > kUnstableShare * row_scale) moved *= kUnstableFactor;
  double per_position = 0;
  for (const Case& next : at_next_positions_) {
    const double change = std::abs(value_at(next.tensor(result.tensor->name), place) - exact);
    if (std::isfinite(change)) per_position = std::max(per_position, change);
  }
  const double own_error =
      std::max(runs_.narrow_error(), runs_.serial_sum_error()) * std::abs(exact);
  const double terms =
      without_signs_ ? std::abs(value_at(without_signs_->tensor(result.tensor->name), place)) : 0;
  const double sum_error = std::isfinite(terms) ? term_error_ * terms : 0;
  const double row_error =
      kRowRoundings * runs_.unit_roundoff() * row_scale + kNoiseFactor * row_noise;
  return rounded_within(result.dtype, exact,
                        std::max(moved, own_error) + position_error_ * per_position + sum_error +
                            row_error + runs_.underflow_error());
}

// A result without estimates must equal the reference's bit for bit, unless it is judged.
bool DerivedBounds::needs_estimates(const Result& result) const {
  if (result.tensor->is_judged) return false;
  if (is_float(result.dtype)) return true;
  const auto is_huge = [](double value) { return std::abs(value) >= kLargestExactInteger; };
  return (runs_.has_floats() || result.tensor->tolerance) &&
         std::ranges::none_of(as_doubles(exact_.tensor(result.tensor->name)), is_huge);
}

void DerivedBounds::estimate(reference::Outcome& outcome) const {
  outcome.has_settled = samples_ >= kSamplesToSettle && !has_steps_;
  for (const Result& result : results_) {
    if (!needs_estimates(result)) continue;
    const TensorSpec& tensor = *result.tensor;
    std::vector<Estimate>& estimates = outcome.estimates[tensor.name];
    estimates.clear();
    Integers places;
    for (size_t row = 0; row < result.spread.rows().size(); ++row) {
      const std::span elements = result.spread.elements_of(row);
      if (row == 0) estimates.reserve(elements.size() * result.spread.rows().size());
      double scale = 0;
      for (const Spread::Element& each : elements) {
        if (each.is_written && std::isfinite(each.exact))
          scale = std::max(scale, std::abs(each.exact));
      }
      const auto [first, noise] = result.spread.rows()[row];
      for (int64_t i = 0; i < std::ssize(elements); ++i) {
        const Spread::Element& each = elements[i];
        if (!each.is_written) continue;
        if (tensor.role == TensorSpec::Role::kInOut) places.push_back(first + i);
        estimates.push_back(
            is_float(result.dtype) ? estimate_float(result, each, first + i, scale, noise)
            : tensor.tolerance     ? Estimate{each.exact, tensor.tolerance->at(each.exact)}
                               : Estimate{each.exact, each.high - each.low, each.low, each.high});
      }
    }
    if (tensor.role == TensorSpec::Role::kInOut)
      outcome.estimated_elements[tensor.name] = std::move(places);
  }
}

}  // namespace kvassay::harness
