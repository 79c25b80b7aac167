// The sizes of the emulated device.
#pragma once

#include <cstddef>

namespace kvassay::emulator {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxBlockThreads = 1024;

// The most that an sm_80 card and an sm_90 card give a block, and what a kernel gets without
// asking.
inline constexpr size_t kMaxSharedBytes = size_t{163} << 10;
inline constexpr size_t kMaxSharedBytesOfHopper = size_t{227} << 10;
inline constexpr size_t kDefaultSharedBytes = size_t{48} << 10;

}  // namespace kvassay::emulator
