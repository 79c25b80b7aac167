// Finds nvcc, and works out the flags for a library that runs both on a GPU and on the PTX machine.
#pragma once

#include <string>

#include "support/child_process.h"

namespace kvassay::campaign {

class Nvcc {
 public:
  // Uses CUDACXX, or else looks on the PATH, in the toolkit's usual places and among Python's
  // packages. Throws CannotRun if there is no nvcc, or if it has no working host compiler with the
  // user's flags.
  static Nvcc find(const support::Words& flags);

  const std::string& program() const { return program_; }
  bool sees_gpu() const;
  support::Words flags_for_shared_runtime() const;

 private:
  Nvcc(std::string program, const support::Words& flags);

  // Returns the output of `nvcc --dryrun`: its settings, its warnings and the commands that it
  // would run.
  std::string plan(const support::Words& flags) const;

  std::string program_;
  std::string settings_;  // The plan for the user's flags.
};

}  // namespace kvassay::campaign
