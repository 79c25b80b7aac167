#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"

namespace kvassay::bench {

// Copies a part of one of a call's tensors from the GPU: a range of each of its first two
// dimensions.
using Cut =
    std::function<harness::TensorData(std::string_view tensor, harness::Range, harness::Range)>;

struct Workload {
  std::string name;
  std::string op;
  std::function<harness::Case()> build;
  double target;  // How many times as fast as SGLang's our kernel is meant to be.
  // Only for a call that is too large for the reference. Its float tensors are then filled on the
  // GPU, and this gives small calls whose results are parts of its own, with those results.
  std::function<std::vector<harness::Case>(const harness::Case&, const Cut&)> excerpts = {};
  std::string peer = {};  // That such a call's target goes by, or kFloor or kFastest.
};

// Those whose name holds a match of the regular expression. Throws std::invalid_argument if there
// is none.
std::vector<Workload> find_workloads(const std::string& filter);

}  // namespace kvassay::bench
