// The user's function that defines a declared op's results. Only a worker process has it.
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
  // Returns what is wrong with one of the call's results, or nothing if it is right. This is called
  // only for a result that has a judge.
  virtual std::optional<std::string> judge(std::string_view result, const Case& call) const = 0;
};

}  // namespace kvassay::harness
