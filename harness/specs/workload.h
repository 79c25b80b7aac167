// A call that `kvassay bench` times.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"

namespace kvassay::harness {

// A workload's target may be measured against one of these two, instead of a named peer.
inline constexpr std::string_view kFloor = "floor";      // The least time that the GPU could take.
inline constexpr std::string_view kFastest = "fastest";  // Whichever peer is the fastest on it.

// Copies a part of one of a call's tensors from the GPU: a range of its rows and one of its
// columns. In a tensor of heads, the columns are the heads, and all earlier dimensions count as
// rows.
using Cut = std::function<TensorData(std::string_view tensor, Range, Range)>;

// Copies these slices of one of a call's tensors from the GPU, along one dimension.
using Gather = std::function<TensorData(std::string_view tensor, int dim, const Integers& places)>;

struct Workload {
  bool is_filled_on_gpu() const { return excerpts || sample; }

  std::string name;
  std::string op;
  std::function<Case()> build;
  double target;  // How many times as fast as its peer our kernel is meant to be.
  // Set only for a call that is too large for the reference. Its float tensors are then filled on
  // the GPU. This function returns small calls that each compute a part of the large call's result,
  // together with that part as the kernel left it.
  std::function<std::vector<Case>(const Case&, const Cut&)> excerpts = {};
  std::string peer =
      {};  // What such a call's target is measured against: a peer, kFloor or kFastest.
  // If positive, a peer is checked against this relative error instead of the op's bounds. That is
  // for calls on which every peer is less exact by design. Our own kernel must always meet the
  // bounds.
  double peer_error = 0;
  // An alternative to `excerpts`, for an op whose tokens do not depend on each other. It returns a
  // small call made of a few tokens, with their current values on the GPU. It is called before and
  // after the kernel runs.
  std::function<Case(const Case&, const Gather&)> sample = {};
};

}  // namespace kvassay::harness
