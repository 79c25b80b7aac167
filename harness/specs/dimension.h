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
    std::string tensor;  // The name of a tensor, or of a list of integers.
    int dim = 0;
  };

  // The tensors that have this dimension. Those that a call lacks are ignored.
  std::vector<Axis> axes;
  // The arguments whose values are indices, offsets or counts along this dimension.
  std::vector<std::string> places = {};
  int64_t step = 1;  // The dimension may be cut only in multiples of this.
};

// The largest extent among the dimension's axes.
int64_t extent_of(const Case& call, const Dimension& dimension);

// Removes the range `cut` from each axis, and lowers the indices, offsets and counts that lie past
// it.
Case without(Case call, const Dimension& dimension, Range cut);

}  // namespace kvassay::harness
