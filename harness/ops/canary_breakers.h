#pragma once

#include "harness/generation/tensor_breakers.h"

namespace kvassay::harness {

// A tensor of the plan that `write` or `verify` reads.
inline Target plan_tensor(const std::string& name, bool is_scalar = false) {
  return {.argument = name, .label = "plan." + name, .is_scalar = is_scalar};
}

// The breakers that `write` and `verify` share, and for the op's own `inputs` all but the lengths.
void add_canary_breakers(Breakers& breakers, const TensorBreakers::Targets& inputs,
                         bool writes_buffer);

}  // namespace kvassay::harness
