#include "harness/judging/memory_comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <utility>

#include "harness/judging/estimates.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

// Names one element for a report, as in table[row=1, column=7], or in buffer[slot=3].hash if the
// words of a row have names.
std::string cell_name(std::string_view name, const Traits& traits, Integers place) {
  const std::string_view word = place.size() == 2 ? nth_name(traits.words, place[1]) : "";
  if (!word.empty()) place.pop_back();
  std::vector<std::string> parts;
  for (int64_t dim = 0; dim < std::ssize(place); ++dim) {
    const std::string_view axis = nth_name(traits.axes, dim);
    parts.push_back(fmt::format("{}{}{}", axis, axis.empty() ? "" : "=", place[dim]));
  }
  return fmt::format("{}[{}]{}{}", name, fmt::join(parts, ", "), word.empty() ? "" : ".", word);
}

// Whether the element still holds its value from before the call. A zero does not count, because
// the kernel may well have written another zero over it.
bool is_unwritten(const TensorData* before, const TensorData& after, int64_t index, int64_t size) {
  if (before == nullptr) return false;
  const std::span old_bytes(&before->bytes[index * size], size);
  return std::ranges::equal(old_bytes, std::span(&after.bytes[index * size], size)) &&
         std::ranges::count(old_bytes, std::byte{0}) < size;
}

// Describes the wrong values: how many there are, and the first and last few. Returns an empty
// string if no value is wrong.
std::string describe_differences(std::string_view name, const Traits& traits,
                                 const TensorData& tensor, const auto& is_wrong,
                                 const auto& complaint, const auto& was_left) {
  constexpr size_t kFirst = 4;
  constexpr size_t kLast = 2;
  Integers shown;
  int64_t differing = 0;
  int64_t unwritten = 0;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    if (!is_wrong(i)) continue;
    ++differing;
    unwritten += was_left(i) ? 1 : 0;
    if (shown.size() == kFirst + kLast) shown.erase(shown.begin() + kFirst);
    shown.push_back(i);
  }
  if (differing == 0) return "";
  std::string text = fmt::format("{} of {} values differ", differing, tensor.count());
  if (unwritten > 0) {
    text += unwritten == differing ? "\n  those values were not written"
                                   : fmt::format("\n  {} of those were not written", unwritten);
  }
  for (size_t i = 0; i < shown.size(); ++i) {
    if (i == kFirst && std::cmp_greater(differing, shown.size())) text += "\n  ...";
    text += fmt::format("\n  {}: {}", cell_name(name, traits, tensor.coordinates(shown[i])),
                        complaint(shown[i]));
  }
  return text;
}

std::string allowance_text(const reference::Estimate& estimate) {
  if (estimate.must_be_non_finite) return "an infinity or a NaN";
  if (estimate.is_unchanged) return fmt::format("it to stay {:.9g}", estimate.exact);
  if (std::isinf(estimate.exact)) return fmt::format("{}", estimate.exact);
  if (estimate.low == estimate.high) return fmt::format("{:.10g}", estimate.low);
  const double low = std::max(estimate.exact - estimate.bound, estimate.low);
  const double high = std::min(estimate.exact + estimate.bound, estimate.high);
  if (std::isfinite(low) && (low == estimate.low || high == estimate.high))
    return fmt::format("{:.9g}, or from {:.9g} to {:.9g}", estimate.exact, low, high);
  return fmt::format("{:.9g} within {:.3g}", estimate.exact, estimate.bound);
}

bool is_allowed(std::span<const reference::Estimate> estimates, const TensorData& tensor,
                int64_t index) {
  return estimate_of(estimates, tensor, index)
      .allows(static_cast<double>(load_number(tensor.dtype, tensor.at(index))));
}

std::string type_text(const TensorData& tensor) {
  return fmt::format("{} [{}]", dtype_name(tensor.dtype), fmt::join(tensor.shape, ", "));
}

}  // namespace

std::optional<Fault> compare_tensors(std::string_view name, const Traits& traits,
                                     const TensorData& expected, const TensorData& actual,
                                     const TensorData* before) {
  if (expected.dtype != actual.dtype || expected.shape != actual.shape) {
    return Fault{fmt::format("{} has the wrong dtype or shape", name),
                 fmt::format("expected {}, got {}", type_text(expected), type_text(actual))};
  }
  if (!expected.has_values) return std::nullopt;
  if (!actual.has_values || expected.rows != actual.rows) {
    return Fault{fmt::format("{} is expected to hold values that are unspecified", name), ""};
  }
  if (expected.bytes == actual.bytes) return std::nullopt;
  // The tensors may be large, so only the dtype and shape are converted for display, without the
  // values.
  const TensorData shown =
      shown_as({.dtype = actual.dtype, .shape = actual.shape, .rows = actual.rows}, traits);
  const int64_t size = element_bytes(shown.dtype);
  const auto differs = [&](int64_t i) {
    return std::memcmp(&expected.bytes[i * size], &actual.bytes[i * size], size) != 0;
  };
  const auto complaint = [&](int64_t i) {
    return fmt::format("expected {}, got {}", element_text(shown.dtype, &expected.bytes[i * size]),
                       element_text(shown.dtype, &actual.bytes[i * size]));
  };
  const auto was_left = [&](int64_t i) { return is_unwritten(before, actual, i, size); };
  return Fault{fmt::format("wrong values in {}", name),
               describe_differences(name, traits, shown, differs, complaint, was_left)};
}

std::optional<Fault> compare_floats(std::string_view name, const Traits& traits,
                                    std::span<const reference::Estimate> estimates,
                                    const TensorData& actual, const TensorData* before) {
  const auto is_wrong = [&](int64_t i) { return !is_allowed(estimates, actual, i); };
  const auto complaint = [&](int64_t i) {
    return fmt::format("expected {}, got {}", allowance_text(estimate_of(estimates, actual, i)),
                       element_text(actual.dtype, actual.at(i)));
  };
  const auto was_left = [&](int64_t i) {
    return is_unwritten(before, actual, i, element_bytes(actual.dtype));
  };
  const std::string details =
      describe_differences(name, traits, actual, is_wrong, complaint, was_left);
  if (details.empty()) return std::nullopt;
  return Fault{fmt::format("wrong values in {}", name), details};
}

void MemoryComparison::require_allowed(std::string_view tensor,
                                       std::span<const reference::Estimate> estimates) {
  const TensorData old_values = before().load(tensor);
  if (auto fault = compare_floats(tensor, actual().placement(tensor).traits, estimates,
                                  actual().load(tensor), &old_values)) {
    fail(fault->what, fault->details);
  }
  accept(tensor);
}

void MemoryComparison::require_allowed_in_part(const std::string& tensor,
                                               const reference::Outcome& outcome) {
  const TensorData values = actual().load(tensor);
  const TensorData wanted =
      with_elements_of(expected().load(tensor), values, outcome.estimated_elements.at(tensor));
  expected().store(tensor, wanted.bytes);
  // Return early if all is well, because estimates for every element of a cache are costly, and are
  // needed only to describe a failure.
  if (wanted.bytes == values.bytes && meets_estimates(outcome, tensor, values)) return;
  // This also accepts the tensor, which keeps it out of the bytewise comparison. There, a computed
  // -0 would differ from +0.
  require_allowed(tensor, estimates_of_all(outcome, tensor, before().load(tensor)));
}

void MemoryComparison::accept(std::string_view tensor) {
  if (expected().has_tensor(tensor)) expected().copy_from(actual(), tensor);
}

void MemoryComparison::accept_outputs() {
  for (const auto& [name, placement] : before_.layout().placements()) {
    if (placement.traits.is_output && name != kStatus) accept(name);
  }
}

void MemoryComparison::require_equal(std::string_view tensor) {
  const Traits& traits = expected().placement(tensor).traits;
  const TensorData old_values = before().load(tensor);
  if (auto fault = compare_tensors(tensor, traits, expected().load(tensor), actual().load(tensor),
                                   &old_values)) {
    fail(traits.is_output ? fault->what : fmt::format("the input {} was changed", tensor),
         fault->details);
  }
}

void MemoryComparison::fail(std::string what, std::string details) {
  if (!fault_) fault_ = Fault{std::move(what), std::move(details)};
}

std::optional<Fault> MemoryComparison::finish() {
  if (is_equal()) return fault_;
  for (const auto& [name, placement] : before_.layout().placements()) require_equal(name);
  for (const auto& [name, placement] : before_.layout().placements()) accept(name);
  // A stray write is the graver fault, and often the cause of the other.
  if (const auto place = expected_.first_difference(actual_)) {
    const Layout::Neighbour neighbour = before_.layout().neighbour(place->block, place->byte);
    return Fault{"a write " + neighbour.side,
                 fmt::format("the first changed byte is byte {} there", neighbour.distance),
                 Fault::Kind::kStrayAccess};
  }
  return fault_;
}

}  // namespace kvassay::harness
