#pragma once

#include <string>

#include "campaign/workers/worker_process.h"

namespace kvassay::cli {

struct BuildOptions {
  Words sources;
  Words flags;
  std::string out;
  std::string backend = "emulator";
};

// The compiler's messages go to standard error. Throws CannotRun.
void build_plugin(const BuildOptions& options);

}  // namespace kvassay::cli
