// Finds the PTX in what nvcc embeds in a library for each source file.
#pragma once

#include <string>

namespace kvassay::emulator::ptx {

// `wrapper` is what the library registers.
bool needs_hopper(const void* wrapper);  // It has no PTX for an older GPU.
// Throws NotSupported.
std::string ptx_in_fat_binary(const void* wrapper);

}  // namespace kvassay::emulator::ptx
