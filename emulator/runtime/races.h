// Watches a kernel's loads and stores for two that conflict and that nothing orders. Only the end
// of a launch, __syncthreads and __syncwarp order accesses; as in CUDA, shuffles and votes do not.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kvassay::emulator::races {

void begin_launch();
void begin_block();
void switch_to_thread(int thread);  // -1 for the host.
void block_synced();
void warp_synced(int warp, unsigned lanes);

// For a store that the emulator makes on a thread's behalf.
void note_write(const void* address, size_t bytes, const void* code);

}  // namespace kvassay::emulator::races
