// An op describes its structure to the shrinker as dimensions: requests, tokens, heads and the
// like.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/cases/case.h"

namespace kvassay::harness {

struct Dimension {
  struct Axis {
    std::string tensor;  // Or a list of integers.
    int dim = 0;
  };

  // The tensors that have this dimension. Any that a call lacks is passed over.
  std::vector<Axis> axes;
  // The integers, lists and tensors whose values are places or counts along it.
  std::vector<std::string> places = {};
  int64_t step = 1;  // It may only be cut in multiples of this.
};

int64_t extent_of(const Case& call, const Dimension& dimension);  // The largest of its axes.

// Cuts `cut` out of each axis, and moves each place after it down.
Case without(Case call, const Dimension& dimension, Range cut);

}  // namespace kvassay::harness
