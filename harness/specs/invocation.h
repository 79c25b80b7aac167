// What a descriptor is given for one call, besides its arguments, and where it leaves what it got.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/allocator.h"
#include "reference/outcome.h"

namespace kvassay::harness {

struct Invocation {
  struct Returned {
    std::string_view name;
    Tensor tensor;
    bool has_values;  // False if the contract leaves them unspecified.
  };

  Allocator& allocator;
  reference::Outcome outcome = {};  // From the reference.
  std::string_view variant = {};    // From a kernel.
  std::vector<Returned> returned = {};
};

}  // namespace kvassay::harness
