// Finds nvcc, and works out the flags with which one library serves a GPU and the PTX machine.
#pragma once

#include <string>

#include "support/child_process.h"

namespace kvassay::campaign {

class Nvcc {
 public:
  // It takes CUDACXX, or else looks on the PATH, in the toolkit's usual places and among Python's
  // packages. Throws CannotRun, also if it has no host compiler with the user's flags.
  static Nvcc find(const support::Words& flags);

  const std::string& program() const { return program_; }
  bool sees_gpu() const;
  support::Words flags_for_shared_runtime() const;

 private:
  Nvcc(std::string program, const support::Words& flags);

  // The commands that it would run, with its settings and its warnings.
  std::string plan(const support::Words& flags) const;

  std::string program_;
  std::string settings_;  // The plan for the user's flags.
};

}  // namespace kvassay::campaign
