// What the threads of one block are known to be ordered after. Time is one counter for all blocks,
// which ticks at each synchronisation. A clock at t covers the accesses that were made before t.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "emulator/runtime/device_limits.h"

namespace kvassay::emulator::races {

inline constexpr int kMaxBlockWarps = kMaxBlockThreads / kWarpSize;

// For each warp of a block, up to when its accesses are covered.
using WarpTimes = std::array<uint32_t, kMaxBlockWarps>;

struct Signal;

// When a warp has first and last read a word through which other blocks signal.
using Acquisitions = std::map<std::pair<const Signal*, int>, std::pair<uint32_t, uint32_t>>;

// Times only grow, so what an earlier block has left here covers nothing of a later one.
struct BlockClock {
  uint32_t start = 1;
  uint32_t block_sync = 1;
  uint32_t launches_ended =
      1;  // Every launch that began before this time has ended, as it sees it.
  // By the warp that knows it. A warp's entry for itself orders its own lanes.
  std::array<WarpTimes, kMaxBlockWarps> known{};
  // By thread and lane: up to when that lane's accesses are ordered by syncs of part of the warp.
  std::array<std::array<uint32_t, kWarpSize>, kMaxBlockThreads> lane_sync{};

  uint32_t last_fence = 0;
  WarpTimes fenced_in_block{};
  WarpTimes fenced_on_device{};
  std::shared_ptr<Acquisitions> acquisitions;  // Null until there is one.
};

}  // namespace kvassay::emulator::races
