// Compiles a user's C, C++ or CUDA sources into a plug-in, for `kvassay build`.
#pragma once

#include <string>

#include "support/child_process.h"

namespace kvassay::campaign {

struct BuildOptions {
  support::Words sources;
  support::Words flags;
  std::string out;
  bool is_program = false;  // Builds a program for `kvassay exec`, instead of a plug-in.
  std::string backend;      // If this is empty, the sources' suffixes decide.
};

// The compiler's messages go to standard error. Throws CannotRun.
void build_plugin(const BuildOptions& options);

}  // namespace kvassay::campaign
