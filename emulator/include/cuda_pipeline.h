// cp.async. A copy's target holds poison until the thread that issued it has waited for it.
#pragma once

#include "emulator_hooks.h"

inline void __pipeline_memcpy_async(void* shared, const void* global, size_t bytes,
                                    size_t zero_fill = 0) {
  kvassay::emulator::copy_async(shared, global, bytes, zero_fill);
}
inline void __pipeline_commit() { kvassay::emulator::commit_copies(); }
inline void __pipeline_wait_prior(size_t groups) { kvassay::emulator::wait_for_copies(groups); }
