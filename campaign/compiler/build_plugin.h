// Compiles a user's C, C++ or CUDA sources into a plug-in, for `kvassay build`.
#pragma once

#include <string>

#include "harness/specs/backend_abilities.h"
#include "support/child_process.h"

namespace kvassay::campaign {

struct BuildOptions {
  support::Words sources;
  support::Words flags;
  std::string out;
  std::string backend = harness::kBackendWithoutGpu;
};

// The compiler's messages go to standard error. Throws CannotRun.
void build_plugin(const BuildOptions& options);

}  // namespace kvassay::campaign
