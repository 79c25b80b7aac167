// Hands the launches of PTX kernels to the runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string>
#include <vector>

#include "emulator/ptx/machine/kernel.h"

namespace kvassay::emulator::ptx {

// Keeps the kernel for as long as the process lives, since graphs and reports may name it.
const Kernel& keep_kernel(Kernel kernel);

struct LaunchKind {
  bool is_dependent = false;    // It may overlap the launch before it.
  bool is_cooperative = false;  // Its blocks may all wait for each other.
  dim3 cluster = {};  // In blocks. A size that the kernel itself requires takes its place.
};

// `parameters` holds each argument at its offset.
cudaError_t launch(const Kernel& kernel, const cudaLaunchConfig_t& config,
                   std::vector<std::byte> parameters, LaunchKind kind);

uint64_t count_launches();  // With those that were refused, given up or empty.
void note_empty_launch();

struct LaunchObserver {
  void (*before)() = [] {};
  // It is also called, with null, when the machine gives up outside a launch.
  void (*after)(const Kernel* kernel) = [](const Kernel* /*kernel*/) {};
  void (*refused)(const Kernel& kernel, const char* reason) = [](const Kernel& /*kernel*/,
                                                                 const char* /*reason*/) {};
};
void observe_launches(LaunchObserver observer);

std::byte junk_byte();  // What memory holds in this call before it is written.

// No kernel runs from then on, until the reason is taken.
void give_up(const std::string& reason);
// Why the machine has given up, or empty. Whatever the kernels have left is then meaningless.
const std::string& reason_for_giving_up();
std::string take_reason_for_giving_up();
// Sentences on what may explain a wrong result, each on a line.
void add_remark(const std::string& sentence);
std::string take_remark();

}  // namespace kvassay::emulator::ptx
