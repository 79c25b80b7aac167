#include "harness/judging/estimates.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace kvassay::harness {

namespace {

using reference::Estimate;

// Returns the index of element `place` among the values that the tensor stores, or -1 if the tensor
// is sparse and does not store that element's row.
int64_t held_index(const TensorData& tensor, int64_t place) {
  if (!tensor.rows) return place;
  const int64_t width = tensor.row_count();
  const auto row = std::ranges::lower_bound(*tensor.rows, place / width);
  if (row == tensor.rows->end() || *row != place / width) return -1;
  return (row - tensor.rows->begin()) * width + place % width;
}

bool holds_for_all(const reference::Outcome& outcome, const std::string& name,
                   const TensorData& actual, const auto& holds) {
  const std::vector<Estimate>& estimates = outcome.estimates.at(name);
  const auto places = outcome.estimated_elements.find(name);
  for (int64_t i = 0; i < std::ssize(estimates); ++i) {
    const int64_t index =
        held_index(actual, places != outcome.estimated_elements.end() ? places->second[i] : i);
    if (index >= 0 &&
        !holds(estimates[i], static_cast<double>(load_number(actual.dtype, actual.at(index)))))
      return false;
  }
  return true;
}

}  // namespace

const reference::Estimate& estimate_of(std::span<const reference::Estimate> estimates,
                                       const TensorData& tensor, int64_t index) {
  if (!tensor.rows ||
      std::ssize(estimates) == std::ssize(tensor.bytes) / element_bytes(tensor.dtype))
    return estimates[index];
  const int64_t width = tensor.row_count();
  return estimates[tensor.rows->at(index / width) * width + index % width];
}

TensorData with_elements_of(TensorData tensor, const TensorData& source, const Integers& places) {
  for (const int64_t place : places) {
    const int64_t index = held_index(tensor, place);
    if (index >= 0) std::copy_n(source.at(index), element_bytes(tensor.dtype), tensor.at(index));
  }
  return tensor;
}

bool meets_estimates(const reference::Outcome& outcome, const std::string& name,
                     const TensorData& actual) {
  return holds_for_all(outcome, name, actual, std::mem_fn(&Estimate::allows));
}

bool is_far_from_estimates(const reference::Outcome& outcome, const std::string& name,
                           const TensorData& actual) {
  constexpr double kFar = 16;
  return !holds_for_all(outcome, name, actual, [](const Estimate& estimate, double value) {
    return estimate.allows(value) || std::abs(value - estimate.exact) <= kFar * estimate.bound;
  });
}

std::vector<Estimate> estimates_of_all(const reference::Outcome& outcome, const std::string& name,
                                       const TensorData& before) {
  std::vector<Estimate> all(before.count());
  for (int64_t i = 0; i < std::ssize(all); ++i)
    all[i] = Estimate::unchanged(static_cast<double>(load_number(before.dtype, before.at(i))));
  const Integers& places = outcome.estimated_elements.at(name);
  for (size_t i = 0; i < places.size(); ++i) {
    if (const int64_t index = held_index(before, places[i]); index >= 0)
      all[index] = outcome.estimates.at(name)[i];
  }
  return all;
}

void complete_estimates(reference::Outcome& outcome, const Binding& before) {
  while (outcome.widen && outcome.widen(outcome)) {
  }
  for (const auto& [name, places] : outcome.estimated_elements)
    outcome.estimates[name] = estimates_of_all(outcome, name, before.load(name));
  outcome.estimated_elements.clear();
}

}  // namespace kvassay::harness
