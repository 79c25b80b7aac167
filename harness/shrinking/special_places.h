// The values of an index at which kernels often go wrong: zero, the last one, and padding.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/cases/case.h"
#include "harness/specs/dimension.h"

namespace kvassay::harness {

struct SpecialPlace {
  enum class Kind : uint8_t { kZero, kLast, kNegative };

  std::string feature() const;  // Such as "a 0 in req_pool_indices".

  std::string argument;
  Kind kind;
};

// Returns the special values that the call's indices along a dimension contain. Tensors of running
// sums are ignored.
std::vector<SpecialPlace> special_places(const Case& call, const Dimension& dimension);

// Whether an argument has one value more than there are requests, as their running sums have.
bool is_running_sums(const Case& call, const std::string& name);

}  // namespace kvassay::harness
