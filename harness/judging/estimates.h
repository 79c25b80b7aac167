// Checks a float result against the reference's estimates. An estimate is the exact value of one
// element, with the error that it may have. The estimates may cover only the elements that the
// reference wrote.
#pragma once

#include <span>
#include <string>

#include "harness/memory/binding.h"
#include "reference/outcome.h"

namespace kvassay::harness {

// Whether every element of `actual` that has an estimate is allowed by that estimate.
bool meets_estimates(const reference::Outcome& outcome, const std::string& name,
                     const TensorData& actual);

// Whether some element of `actual` is off by many times its allowed error.
bool is_far_from_estimates(const reference::Outcome& outcome, const std::string& name,
                           const TensorData& actual);

// Returns the estimate for the tensor's stored value number `index`. For a sparse tensor,
// `estimates` may cover either just the stored rows or all rows.
const reference::Estimate& estimate_of(std::span<const reference::Estimate> estimates,
                                       const TensorData& tensor, int64_t index);

// Returns an estimate for every stored element of the result `name`. An element that had no
// estimate gets one that requires it to keep its value in `before`.
std::vector<reference::Estimate> estimates_of_all(const reference::Outcome& outcome,
                                                  const std::string& name,
                                                  const TensorData& before);

// Widens the estimates until they are final, and extends partial ones to every element of their
// result.
void complete_estimates(reference::Outcome& outcome, const Binding& before);

// Returns `tensor` with the elements at `places` copied from `source`.
TensorData with_elements_of(TensorData tensor, const TensorData& source, const Integers& places);

}  // namespace kvassay::harness
