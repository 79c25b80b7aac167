#include "harness/declared/reference_runs.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "core/real.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/data_values.h"
#include "harness/declared/junk.h"
#include "harness/declared/positions.h"
#include "harness/specs/reference_failure.h"
#include "reference/hash.h"

namespace kvassay::harness {
namespace {

constexpr double kRoundingsAllowed = 3;
constexpr int64_t kLargestPosition = 1 << 24;
// A frequency that is computed in float32 as a power inherits the error of its logarithm, which may
// be many roundings.
constexpr double kPositionRoundings = 16;
constexpr double kLeastSummationSteps = 16;
// In a longer sum, only the errors that share the sign of the result still add up.
constexpr double kLargestSummationError = 0x1p-10;

TensorData as_float64(const TensorData& tensor) {
  TensorData wide = TensorData::filled(DType::kFloat64, tensor.shape);
  for (int64_t i = 0, count = wide.count(); i < count; ++i)
    store_real(DType::kFloat64, wide.at(i), load_real(tensor.dtype, tensor.at(i)));
  return wide;
}

double rounding_of(DType dtype) {
  return dtype == DType::kBfloat16 ? 0x1p-8 : dtype == DType::kFloat16 ? 0x1p-11 : 0;
}

// Bounds the number of terms in any sum over the tensor. It is the longest axis or, if that is
// more, the product of the axes that no result has.
int64_t longest_sum(const Spec& spec, const TensorSpec& tensor, const Integers& shape) {
  int64_t longest = 1;
  int64_t reduced = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const bool is_kept = std::ranges::any_of(spec.tensors, [&](const TensorSpec& result) {
      return result.is_written() && result.dim_of(tensor.axes[dim]);
    });
    longest = std::max({longest, shape[dim], reduced *= is_kept ? 1 : shape[dim]});
  }
  return longest;
}

// Whether the signs of a float64 tensor change about as often as by chance, along every long axis.
// Its sums' running totals then stay far below the sum of the terms' sizes, and their roundings
// average out.
bool has_mixed_signs(const TensorData& values) {
  constexpr int64_t kLongAxis = 64;
  const int64_t count = values.count();
  const auto sign_at = [&](int64_t i) {
    const double value = load_real(DType::kFloat64, values.at(i));
    return (value > 0 ? 1 : 0) - (value < 0 ? 1 : 0);
  };
  int64_t step = count;
  for (const int64_t extent : values.shape) {
    step /= std::max<int64_t>(extent, 1);
    if (extent < kLongAxis) continue;
    int64_t agreement = 0;
    int64_t pairs = 0;
    for (int64_t i = step; i < count; ++i) {
      const int product = sign_at(i) * sign_at(i - step);
      agreement += product;
      pairs += product * product;
    }
    if (4 * std::abs(agreement) > pairs) return false;
  }
  return true;
}

// Compares with a tolerance, because a reference may add its terms in another order on each run.
bool are_alike(const TensorData& one, const TensorData& other) {
  const auto is_alike = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) <= 1e-5 * (1 + std::abs(a));
  };
  return one == other ||
         (is_float(one.dtype) && std::ranges::equal(as_doubles(one), as_doubles(other), is_alike));
}

// The range of the tensor's values, if those are positions that a float32 holds exactly.
std::optional<std::pair<int64_t, int64_t>> range_of_positions(const Spec& spec,
                                                              const TensorSpec& tensor,
                                                              const Sizes& sizes, DType dtype) {
  if (tensor.role == TensorSpec::Role::kLengths) return length_range(spec, tensor, sizes);
  if (tensor.role == TensorSpec::Role::kIndex && !spec.find_size(tensor.into)->is_in_a_shape)
    return std::pair(0, sizes.at(tensor.into) - 1);
  if (tensor.role != TensorSpec::Role::kIn || is_float(dtype) || element_bytes(dtype) == 1)
    return std::nullopt;
  const auto [low, high] = range_of(tensor, dtype);
  if (!tensor.values || std::max(-low, high) > kLargestPosition) return std::nullopt;
  return std::pair(static_cast<int64_t>(low), static_cast<int64_t>(high));
}

// Replaces each of the call's positions with `change(value, low, high)`, where low and high are the
// ends of its allowed range.
void change_positions(const Spec& spec, Case& call, const auto& change) {
  const Sizes sizes = sizes_of_call(spec, call);
  for (const TensorSpec& tensor : spec.tensors) {
    if (!call.has(tensor.name)) continue;
    TensorData& values = call.tensor(tensor.name);
    const auto range = range_of_positions(spec, tensor, sizes, values.dtype);
    for (int64_t i = 0, count = range ? values.count() : 0; i < count; ++i) {
      if (values.get(i) != tensor.skip)
        values.set(i, change(values.get(i), range->first, range->second));
    }
  }
  for (const SizeSpec& size : spec.sizes) {
    const Allowed& range = size.allowed;
    if (size.argument == Parameter::Type::kInteger && range.list.empty() &&
        range.low >= -kLargestPosition && range.high <= kLargestPosition && !size.is_in_a_shape)
      call.set(size.name, change(call.integer(size.name), range.low, range.high));
  }
}

// Returns a pseudo-random number of either sign, whose magnitude is from 0.5 to 1.
double step_from(uint64_t key) {
  const uint64_t bits = reference::mix(key);
  return (0.5 + static_cast<double>(bits >> 12) * 0x1p-53) * ((bits & 1) != 0 ? 1 : -1);
}

}  // namespace

std::vector<double> as_doubles(const TensorData& tensor) {
  std::vector<double> values(tensor.count());
  const int64_t size = element_bytes(tensor.dtype);
  const bool is_real = is_float(tensor.dtype);
  for (size_t i = 0; i < values.size(); ++i) {
    const std::byte* from = &tensor.bytes[i * size];
    values[i] = is_real ? load_real(tensor.dtype, from)
                        : static_cast<double>(load_number(tensor.dtype, from));
  }
  return values;
}

ReferenceRuns::ReferenceRuns(const Spec& spec, const UserReference& reference, Case call)
    : spec_(spec), reference_(reference), call_(std::move(call)), plain_(call_) {
  const Sizes sizes = sizes_of_call(spec, call_);
  unused_ = unused_elements(spec, sizes, call_);
  bool has_float_tensors = false;
  bool is_all_float64 = true;
  bool has_bytes = false;
  double result_rounding = 0;
  bool has_float16 = false;
  double largest_input = 1;
  int64_t terms = 1;
  for (const TensorSpec& tensor : spec.tensors) {
    const bool is_result = tensor.role == TensorSpec::Role::kOut;
    if (!tensor.is_supplied() && !call_.has(tensor.name)) continue;
    const DType dtype = dtype_in(spec, tensor, call_);
    const Integers shape = shape_of(tensor, sizes);
    has_float_tensors |= is_float(dtype);
    is_all_float64 &= !is_float(dtype) || dtype == DType::kFloat64;
    if (is_result) {
      plain_.set(tensor.name, TensorData::filled(is_float(dtype) ? DType::kFloat64 : dtype, shape));
      result_rounding = std::max(result_rounding, rounding_of(dtype));
      continue;
    }
    TensorData& values = plain_.tensor(tensor.name);
    if (is_float(dtype)) values = as_float64(values);
    if (unused_.contains(tensor.name)) fill_unused(values, unused_.at(tensor.name), 0);
    for (int64_t i = 0, count = is_float(dtype) ? values.count() : 0; i < count; ++i) {
      const double size = std::abs(load_real(DType::kFloat64, values.at(i)));
      has_non_finite_input_ |= !std::isfinite(size);
      if (std::isfinite(size)) largest_input = std::max(largest_input, size);
    }
    has_float16 |= dtype == DType::kFloat16;
    narrow_error_ = std::max(narrow_error_, rounding_of(dtype));
    has_bytes |= tensor.holds_data() && element_bytes(dtype) == 1 && dtype != DType::kBool;
    terms = std::max(terms, longest_sum(spec, tensor, shape));
  }
  has_floats_ = has_float_tensors || !spec.reals.empty();
  // A kernel widens 8-bit inputs to the dtype of its results before it computes with them.
  if (has_bytes) narrow_error_ = std::max(narrow_error_, result_rounding);
  // What a kernel rounds to float16 may be subnormal, and what is subnormal in float32 may be
  // flushed to zero. Either may then be multiplied by an input and summed.
  if (has_float16 || narrow_error_ == rounding_of(DType::kFloat16)) {
    underflow_error_ = 0x1p-23 * largest_input * std::sqrt(terms);
  } else if (!is_all_float64) {
    underflow_error_ = 0x1p-126 * largest_input * std::sqrt(terms);
  }
  // 8-bit inputs have few values, so the roundings of a sum's terms repeat and do not average out.
  repeated_rounding_ = has_bytes ? narrow_error_ : 0;
  narrow_error_ *= kRoundingsAllowed;
  unit_roundoff_ = is_all_float64 && has_float_tensors ? 0x1p-53 : 0x1p-24;
  serial_sum_error_ = (kLeastSummationSteps + static_cast<double>(terms) / 2) * unit_roundoff_;
  summation_error_ = std::min(serial_sum_error_, kLargestSummationError);
  terms_ = terms;
  for (const auto& [name, value] : sizes) {
    if (is_identifier(name) && std::ranges::count(spec.arguments, name) == 0)
      plain_.set(name, value);
  }
}

double ReferenceRuns::term_error() const {
  const auto is_mixed = [&](const TensorSpec& tensor) {
    if (!tensor.holds_data() || tensor.role == TensorSpec::Role::kOut || !plain_.has(tensor.name))
      return true;
    return is_float(plain_.tensor(tensor.name).dtype) &&
           has_mixed_signs(plain_.tensor(tensor.name));
  };
  const double by_chance = (kLeastSummationSteps + 4 * std::sqrt(terms_)) * unit_roundoff_;
  const bool averages_out =
      by_chance < summation_error_ && std::ranges::all_of(spec_.tensors, is_mixed);
  return (averages_out ? by_chance : summation_error_) + repeated_rounding_;
}

void ReferenceRuns::nudge_tensor(const TensorSpec& tensor, TensorData& values, Nudge nudge,
                                 uint64_t seed) const {
  const DType dtype = call_.tensor(tensor.name).dtype;
  const auto [low, high] = tensor.values ? range_of(tensor, dtype)  //
                                         : std::pair<Number, Number>(-INFINITY, INFINITY);
  const bool is_fine = nudge == Nudge::kFine || nudge == Nudge::kFineByPlace;
  const bool is_by_place = nudge == Nudge::kCoarse || nudge == Nudge::kFineByPlace;
  const bool is_narrow = !is_fine && element_bytes(dtype) <= 2;
  const double relative = std::max(summation_error_, is_narrow ? narrow_error_ : 0);

  std::vector<double> numbers = as_doubles(values);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double size = std::abs(numbers[i]);
    const uint64_t key = is_by_place ? i : std::bit_cast<uint64_t>(size);
    const double moved = nudge == Nudge::kAbsolute
                             ? size
                             : numbers[i] * (1 + relative * step_from(seed + reference::mix(key)));
    if (moved >= low && moved <= high) numbers[i] = moved;
  }
  std::ranges::copy(std::as_bytes(std::span(numbers)), values.bytes.begin());
}

Case ReferenceRuns::inputs(Nudge nudge, uint64_t seed) const {
  Case inputs = plain_;
  for (const TensorSpec& tensor : spec_.tensors) {
    seed = reference::mix(seed + 1);
    if (tensor.role > TensorSpec::Role::kInOut || !call_.has(tensor.name)) continue;
    TensorData& values = inputs.tensor(tensor.name);
    if (is_float(values.dtype)) nudge_tensor(tensor, values, nudge, seed);
    if (nudge != Nudge::kAbsolute || values.dtype != DType::kInt8) continue;
    for (int64_t i = 0; i < values.count(); ++i)
      values.set(i, std::min<int64_t>(std::abs(values.get(i)), INT8_MAX));
  }
  for (const RealSpec& real : spec_.reals) {
    seed = reference::mix(seed + 1);
    auto& value = std::get<double>(inputs.args.at(real.name));
    // A reference may test a listed value or a whole number for equality.
    if (!real.listed.empty() || value == std::trunc(value)) continue;
    value = std::clamp(value * (1 + summation_error_ * step_from(seed)), real.low, real.high);
  }
  return inputs;
}

Case ReferenceRuns::with_positions_moved(int64_t step) const {
  Case inputs = plain_;
  change_positions(spec_, inputs, [&](int64_t value, int64_t low, int64_t high) {
    return std::clamp(value + step, low, high);
  });
  return inputs;
}

double ReferenceRuns::position_error() const {
  Case inputs = plain_;
  int64_t largest = 0;
  change_positions(spec_, inputs, [&](int64_t value, int64_t /*low*/, int64_t /*high*/) {
    largest = std::max(largest, std::abs(value));
    return value;
  });
  return kPositionRoundings * unit_roundoff_ * static_cast<double>(largest);
}

std::optional<std::string> ReferenceRuns::find_chance_in(const Case& exact) const {
  const Case again = run(plain_);
  for (const TensorSpec& result : spec_.tensors) {
    if (!result.is_written() || result.is_judged || !exact.has(result.name) ||
        are_alike(exact.tensor(result.name), again.tensor(result.name)))
      continue;
    return fmt::format(
        "gives another {} each time for the same call. Make any random numbers an input, "
        "and write every element",
        result.name);
  }
  return std::nullopt;
}

std::optional<std::string> ReferenceRuns::find_wrong_judge(std::string_view result,
                                                           const Case& exact) const {
  Case rounded = exact;
  for (const TensorSpec& tensor : spec_.tensors) {
    if (!tensor.is_written() || !rounded.has(tensor.name)) continue;
    const DType dtype = dtype_in(spec_, tensor, call_);
    TensorData& values = rounded.tensor(tensor.name);
    for (int64_t i = 0, count = is_float(dtype) ? values.count() : 0; i < count; ++i)
      store_real(values.dtype, values.at(i),
                 rounded_to(dtype, load_real(values.dtype, values.at(i))));
  }
  const std::optional<std::string> complaint = reference_.judge(result, with_results(rounded));
  if (!complaint) return std::nullopt;
  return fmt::format(
      "gives values in {} that their own judge turns down, once they are rounded to their dtype: "
      "{}",
      result, *complaint);
}

Case ReferenceRuns::run(Case inputs) const {
  const bool has_nothing_to_write = std::ranges::all_of(spec_.tensors, [&](auto& tensor) {
    return !tensor.is_written() || !inputs.has(tensor.name) ||
           inputs.tensor(tensor.name).count() == 0;
  });
  // Plain NumPy often cannot take an empty call, and its result is known anyway.
  if (!has_nothing_to_write) reference_.compute(inputs);
  return inputs;
}

Case ReferenceRuns::in_float32(Case inputs) const {
  for (const TensorSpec& tensor : spec_.tensors) {
    if (tensor.role == TensorSpec::Role::kOut || !inputs.has(tensor.name)) continue;
    TensorData& values = inputs.tensor(tensor.name);
    if (is_float(values.dtype)) values.convert(DType::kFloat32);
  }
  return inputs;
}

Case ReferenceRuns::with_results(const Case& results) const {
  Case judged = plain_;
  for (const TensorSpec& tensor : spec_.tensors) {
    if (!tensor.is_written() || !results.has(tensor.name)) continue;
    const TensorData& values = results.tensor(tensor.name);
    judged.set(tensor.name, is_float(values.dtype) ? as_float64(values) : values);
    judged.tensor(tensor.name).straighten();
  }
  return judged;
}

void ReferenceRuns::require_junk_to_be_ignored(const Case& exact) const {
  for (const auto& [name, is_unused] : unused_) {
    Case changed = plain_;
    const TensorSpec& holder = *spec_.find_tensor(name);
    const bool has_second_page =
        holder.holds_data() || sizes_of_call(spec_, call_).at(holder.into) > 1;
    fill_unused(changed.tensor(name), is_unused, has_second_page ? 1 : 0);
    changed = run(std::move(changed));
    // Junk that the reference has left unchanged is not part of its result, so undo the change to
    // it.
    TensorData& held = changed.tensor(name);
    for (int64_t i = 0; holder.is_written() && i < held.count(); ++i) {
      if (is_unused[i] && load_number(held.dtype, held.at(i)) == 1)
        store_number(held.dtype, held.at(i), load_number(held.dtype, exact.tensor(name).at(i)));
    }
    for (const TensorSpec& result : spec_.tensors) {
      if (!result.is_written() || result.is_judged || !exact.has(result.name) ||
          are_alike(exact.tensor(result.name), changed.tensor(result.name)))
        continue;
      throw ReferenceFailure(
          fmt::format("lets {} depend on a part of {} that no request's length "
                      "reaches, and that holds junk",
                      result.name, name));
    }
  }
}

bool ReferenceRuns::only_copies(const Case& inputs, const TensorData& result) {
  std::unordered_set<double> given{0};
  for (const auto& [name, value] : inputs.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr || !is_float(tensor->dtype)) continue;
    for (const double each : as_doubles(*tensor)) {
      if (std::isfinite(each)) given.insert(each);
    }
  }
  return std::ranges::all_of(as_doubles(result), [&](double value) {
    return !std::isfinite(value) || given.contains(value);
  });
}

}  // namespace kvassay::harness
