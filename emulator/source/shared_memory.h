#pragma once

#include <cstddef>

namespace kvassay::emulator {

// The most that an sm_80 card gives a block, and what a kernel gets without asking.
inline constexpr size_t kMaxSharedBytes = size_t{163} << 10;
inline constexpr size_t kDefaultSharedBytes = size_t{48} << 10;

// A NaN in every float format, and -1 or the largest value in every integer.
inline constexpr int kSharedPoison = 0xFF;

// Makes exactly `bytes` of dynamic shared memory addressable.
void size_dynamic_shared_memory(size_t bytes);
// Fills static and dynamic shared memory with kSharedPoison.
void poison_shared_memory();
bool is_shared_memory(const void* address);

}  // namespace kvassay::emulator
