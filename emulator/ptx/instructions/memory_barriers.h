// What the instructions that act on an mbarrier have in common.
#pragma once

#include "emulator/ptx/decoding/form.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {

// `act` gets the warp, a lane, and the barrier that the lane names.
Action on_each_barrier(Form& form, Space space, size_t operand, auto act) {
  return [=, address = form.address(operand, space)](Warp& warp, Mask active) {
    Accesses accesses(warp, space, sizeof(uint64_t));
    for_each_lane(active, [&](int lane) {
      act(warp, lane, accesses.barrier(lane, address.in(warp.registers, lane)));
    });
  };
}

inline void arrive_at(MemoryBarrier& barrier, int64_t count, Warp& warp, int lane) {
  if (!barrier.arrive(warp.index(), count))
    warp.fault(lane, "more arrivals than an mbarrier expects");
}

}  // namespace kvassay::emulator::ptx
