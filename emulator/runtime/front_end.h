// The runtime decides when a grid runs, and in which order its blocks do. A front end runs the
// threads of a block. This is what lies between the two.
#pragma once

#include <cuda_runtime_api.h>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace kvassay::emulator {

// How a front end names places in its kernels, for reports. It must live as long as the process.
struct FrontEnd {
  // "block (1, 0, 0), thread (33, 0, 0)", or empty outside a kernel.
  std::string (*running_thread)();
  // "write.cu:120" for the `code` of an access that it has reported, or empty if that is unknown.
  std::string (*source_line)(uint32_t code);
};

// A kernel with its arguments. A graph may run it many times.
struct Grid {
  const FrontEnd* front_end;
  const void* kernel;  // Any address that tells this kernel from others.
  size_t parameter_bytes;
  std::function<void()> begin;  // Called before the first block of each run.
  // Runs the threads of one block, and reports their accesses and barriers to races.h. Gives false
  // if the block waits for another. The front end then has to finish it later.
  std::function<bool(uint3 block)> run_block;
  std::function<void()> end = [] {};  // Called once every block has been started.
  bool is_dependent = false;  // It may begin before the launch before it on its stream has ended.
};

// Refuses a launch that a GPU would refuse, and otherwise puts it on its stream.
cudaError_t enqueue_grid(const cudaLaunchConfig_t& config, Grid grid);

cudaError_t set_dynamic_shared_limit(const void* kernel, int bytes);
int count_resident_blocks(int threads, size_t dynamic_shared_bytes);

// That of the grid that is running or has run last. Null before the first.
const FrontEnd* current_front_end();

}  // namespace kvassay::emulator
