// Runs the threads of one block, switching between them at barriers and collectives.
#pragma once

#include <emulator_hooks.h>

#include <array>
#include <cstdint>
#include <functional>

#include <string>

#include "emulator/runtime/device_limits.h"
#include "emulator/runtime/schedule.h"

namespace kvassay::emulator {

// blockIdx, blockDim and gridDim must be set.
void run_block(const std::function<void()>& thread_body, Schedule& schedule);

// The running thread's index in its block.
int running_thread_index();
std::string describe_running_thread();  // Empty outside a kernel.

using LaneOperands = std::array<void*, kWarpSize>;

// One kind of warp-wide operation. `combine` runs once all lanes of the mask have arrived.
struct Collective {
  const char* name;
  void (*combine)(const LaneOperands& operands, unsigned mask);
};

void join_collective(const Collective& collective, unsigned mask, void* operand, Site site);

}  // namespace kvassay::emulator
