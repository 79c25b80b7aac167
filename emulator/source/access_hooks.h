// Reports the loads and stores of instrumented kernels to the runtime's race detector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace kvassay::emulator {

// For a store that the emulator makes on a thread's behalf.
void note_write(const void* address, size_t bytes, const void* code);

// The place in a CUDA file of the instruction at this offset into the kernels' module. Calling this
// also makes the linker take the hooks, in place of the sanitizers' own empty ones.
std::string source_line(uint32_t code);

}  // namespace kvassay::emulator
