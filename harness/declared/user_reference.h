// The function that says what a declared op computes. Only a worker has it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/cases/case.h"

namespace kvassay::harness {

// Both functions take a call whose tensors are contiguous, whose floats are float64 or float32, and
// which has an integer argument for each named size. They throw ReferenceFailure.
class UserReference {
 public:
  virtual ~UserReference() = default;

  // Writes the results into the call's tensors.
  virtual void compute(Case& call) const = 0;
  // What is wrong with one of the call's results, or nothing. It is asked only of a judged result.
  virtual std::optional<std::string> judge(std::string_view result, const Case& call) const = 0;
};

}  // namespace kvassay::harness
