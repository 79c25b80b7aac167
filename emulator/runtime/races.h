// Watches a kernel's loads and stores for two that conflict and that nothing orders. Only the end
// of a launch, __syncthreads and __syncwarp order accesses; as in CUDA, shuffles and votes do not.
#pragma once

#include <cstddef>
#include <cstdint>

#include "emulator/runtime/emulator.h"

namespace kvassay::emulator::races {

// The index in its block of the thread whose accesses are being reported, or -1 for the host.
inline int watched_thread = -1;

void begin_launch();
void begin_block();
inline void switch_to_thread(int thread) { watched_thread = thread; }
void block_synced();
void warp_synced(int warp, unsigned lanes);

// An access by the watched thread. `code` is any number by which the front end can later find the
// instruction's source line.
template <Access::Kind kKind>
void note_access(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared);

}  // namespace kvassay::emulator::races
