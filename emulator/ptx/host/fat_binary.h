// Finds the PTX in what nvcc embeds in a library for each source file.
#pragma once

#include <string>

namespace kvassay::emulator::ptx {

// `wrapper` is what the library registers. Of several targets it gives the oldest, which uses the
// fewest instructions. Throws NotSupported.
std::string ptx_in_fat_binary(const void* wrapper);

}  // namespace kvassay::emulator::ptx
