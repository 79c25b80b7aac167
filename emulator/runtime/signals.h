// Orders accesses through flags, counters and locks in memory. A warp that writes such a word after
// a fence passes on all that the fence covers, and a warp that reads the word learns it.
#pragma once

#include <cstdint>

#include "emulator/runtime/block_clock.h"
#include "emulator/runtime/emulator.h"

namespace kvassay::emulator::races {

void forget_signals();
void release_signal(uintptr_t word, const BlockClock& block, int warp, uint32_t now);
void acquire_signal(uintptr_t word, BlockClock& block, int warp, uint32_t now);
// Whether signals have ordered an access of another block before what the warp does now.
bool has_acquired(const BlockClock& block, int warp, const Access& earlier);

}  // namespace kvassay::emulator::races
