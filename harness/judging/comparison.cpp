#include "harness/judging/comparison.h"

#include <fmt/format.h>

#include <cstring>
#include <utility>

#include "harness/op.h"

namespace kvassay::harness {
namespace {

// pool_out[row=1, column=7], or canary_buf[slot=3].prev_hash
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

std::string describe_differences(std::string_view name, const Traits& traits,
                                 const TensorData& expected, const TensorData& actual) {
  constexpr size_t kFirst = 4;
  constexpr size_t kLast = 2;
  Integers shown;
  int64_t differing = 0;
  for (int64_t i = 0, count = expected.count(); i < count; ++i) {
    if (std::memcmp(expected.at(i), actual.at(i), element_bytes(expected.dtype)) == 0) continue;
    ++differing;
    if (shown.size() == kFirst + kLast) shown.erase(shown.begin() + kFirst);
    shown.push_back(i);
  }
  std::string text = fmt::format("{} of {} values differ", differing, expected.count());
  for (size_t i = 0; i < shown.size(); ++i) {
    if (i == kFirst && std::cmp_greater(differing, shown.size())) text += "\n  ...";
    text += fmt::format("\n  {}: expected {}, got {}",
                        cell_name(name, traits, expected.coordinates(shown[i])),
                        element_text(expected.dtype, expected.at(shown[i])),
                        element_text(actual.dtype, actual.at(shown[i])));
  }
  return text;
}

std::string type_text(const TensorData& tensor) {
  return fmt::format("{} [{}]", dtype_name(tensor.dtype), fmt::join(tensor.shape, ", "));
}

}  // namespace

std::optional<Fault> compare_tensors(std::string_view name, const Traits& traits,
                                     const TensorData& expected, const TensorData& actual) {
  if (expected.dtype != actual.dtype || expected.shape != actual.shape) {
    return Fault{fmt::format("{} has the wrong dtype or shape", name),
                 fmt::format("expected {}, got {}", type_text(expected), type_text(actual))};
  }
  if (!expected.has_values) return std::nullopt;
  if (!actual.has_values || expected.rows != actual.rows) {
    return Fault{fmt::format("{} is expected to hold values that are unspecified", name), ""};
  }
  if (expected.bytes == actual.bytes) return std::nullopt;
  return Fault{
      fmt::format("wrong values in {}", name),
      describe_differences(name, traits, shown_as(expected, traits), shown_as(actual, traits))};
}

void Comparison::accept(std::string_view tensor) {
  if (expected().has_tensor(tensor)) expected().copy_from(actual(), tensor);
}

void Comparison::accept_outputs() {
  for (const auto& [name, placement] : before_.layout().placements()) {
    if (placement.traits.is_output && name != kStatus) accept(name);
  }
}

void Comparison::require_equal(std::string_view tensor) {
  const Traits& traits = expected().placement(tensor).traits;
  if (auto fault =
          compare_tensors(tensor, traits, expected().load(tensor), actual().load(tensor))) {
    fail(traits.is_output ? fault->what : fmt::format("the input {} was changed", tensor),
         fault->details);
  }
}

void Comparison::fail(std::string what, std::string details) {
  if (!fault_) fault_ = Fault{std::move(what), std::move(details)};
}

std::optional<Fault> Comparison::finish() {
  if (is_equal()) return fault_;
  for (const auto& [name, placement] : before_.layout().placements()) require_equal(name);
  for (const auto& [name, placement] : before_.layout().placements()) accept(name);
  // A stray write is the graver fault, and often the cause of the other.
  if (const auto place = expected_.first_difference(actual_)) {
    const Layout::Neighbour neighbour = before_.layout().neighbour(place->block, place->byte);
    return Fault{"a write " + neighbour.side,
                 fmt::format("the first changed byte is byte {} there", neighbour.distance)};
  }
  return fault_;
}

}  // namespace kvassay::harness
