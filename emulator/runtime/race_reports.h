// Decides what becomes of two accesses that conflict: a fault, a listed race, or an excused one.
// Only the detector's own files use it.
#pragma once

#include <cstdint>

#include "emulator/runtime/emulator.h"

namespace kvassay::emulator::races {

// It does nothing if a signal, or the launch before, has ordered the two accesses after all.
[[gnu::noinline]] void report(uintptr_t word, const Access& earlier, const Access& later,
                              bool is_shared);
void stop_excusing_reads();

}  // namespace kvassay::emulator::races
