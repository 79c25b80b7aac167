#pragma once

#include "harness/generation/tensor_breakers.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

// A tensor of the plan that `write` or `verify` reads.
inline Target plan_tensor(const std::string& name, bool is_scalar = false) {
  return {.argument = name, .label = "plan." + name, .is_scalar = is_scalar};
}

int64_t set_columns(Victim& victim, std::initializer_list<int64_t> values);  // Returns how many.
// Adds the breakers for the sources' own fields and layout, and for the hash mode. A source's sizes
// must be multiples of `unit` bytes.
void add_source_breakers(Breakers& breakers, const Target& sources, int64_t unit);

// Adds the breakers that `write` and `verify` share. It also adds those for the op's own `inputs`,
// except for their lengths.
void add_canary_breakers(Breakers& breakers, const TensorBreakers::Targets& inputs,
                         bool writes_buffer);

}  // namespace kvassay::ops
