// Runs CUDA source on the CPU: one fiber for each thread, one block at a time, in an order drawn
// from a seed. Compile the source as C++ with emulator/include on the path. One host thread only.
//
// A fault in device code prints a line that starts with "emulator:" and aborts, as ASan does.
// A call that the real runtime would refuse returns the real error code.
#pragma once

#include <cstdint>
#include <string>

namespace kvassay::emulator {

struct Config {
  uint64_t schedule_seed = 0;
  int multiprocessors = 2;  // Few, so that small inputs go round a kernel's grid-stride loops.
};

// Equal configs and equal calls give equal schedules.
void configure(const Config& config);

// "block (1, 0, 0), thread (33, 0, 0)", or empty outside a kernel.
std::string running_thread();

}  // namespace kvassay::emulator
