#pragma once

#include <cstddef>

#include "emulator/runtime/device_limits.h"

namespace kvassay::emulator {

// A NaN in every float format, and -1 or the largest value in every integer.
inline constexpr int kSharedPoison = 0xFF;

// Makes exactly `bytes` of dynamic shared memory addressable.
void size_dynamic_shared_memory(size_t bytes);
// Fills static and dynamic shared memory with kSharedPoison.
void poison_shared_memory();
bool is_shared_memory(const void* address);

}  // namespace kvassay::emulator
