// Finds nvcc, and works out the flags with which one library serves a GPU and the PTX machine.
#pragma once

#include <string>

#include "support/child_process.h"

namespace kvassay::campaign {

class Nvcc {
 public:
  // It takes CUDACXX, or else looks on the PATH, in the toolkit's usual places and among Python's
  // packages. Throws CannotRun.
  static Nvcc find();

  const std::string& program() const { return program_; }
  void require_host_compiler(const support::Words& flags) const;  // Throws CannotRun.
  bool sees_gpu() const;
  support::Words flags_for_shared_runtime() const;

 private:
  explicit Nvcc(std::string program) : program_(std::move(program)) {}

  // The commands that it would run, with its settings and its warnings.
  std::string plan(const support::Words& flags) const;

  std::string program_;
};

}  // namespace kvassay::campaign
