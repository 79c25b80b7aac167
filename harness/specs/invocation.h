// What one run of a reference or a kernel is given besides its arguments, and what it gives back.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "core/allocator.h"
#include "reference/outcome.h"

namespace kvassay::harness {

struct Invocation {
  Allocator& allocator;             // It must keep the memory of the returned tensors alive.
  reference::Outcome outcome = {};  // From the reference.
  std::string_view variant = {};    // From a kernel.
  std::vector<ReturnedTensor> returned = {};
};

}  // namespace kvassay::harness
