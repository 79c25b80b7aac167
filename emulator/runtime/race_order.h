// Keeps the race detector's time, and says which earlier accesses the watched thread is ordered
// after. Only the detector's own files use it.
#pragma once

#include <cstdint>
#include <memory>

#include "emulator/runtime/block_clock.h"
#include "emulator/runtime/device_limits.h"
#include "emulator/runtime/emulator.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::races {

// Every access reads these. They are hidden so that a shared library reaches them directly.
[[gnu::visibility("hidden")]] extern uint32_t now;
[[gnu::visibility("hidden")]] extern uint32_t launch_start;
[[gnu::visibility("hidden")]] extern std::shared_ptr<BlockClock> block_clock;

// Starts the time again before it can overflow. If it returns true, no earlier access may be kept.
bool restart_time_if_late();
void order_new_launch(bool overlaps);
bool was_published_by_last_launch(const Access& earlier);

inline int watched_warp() { return watched_thread / kWarpSize; }

// Every access before this time is ordered before those of the running block.
inline uint32_t horizon_of(bool is_shared) {
  return is_shared ? block_clock->start : block_clock->launches_ended;
}

// It leaves out what other blocks have signalled, which takes a search.
[[gnu::always_inline]] inline bool is_ordered(const Access& earlier, uint32_t horizon) {
  if (earlier.time < horizon) return true;
  const BlockClock& block = *block_clock;
  if (earlier.block != block.start) return false;
  if (earlier.time < block.block_sync || earlier.thread == watched_thread) return true;
  const int other = earlier.thread / kWarpSize;
  return earlier.time < block.known[watched_warp()][other] ||
         (other == watched_warp() &&
          earlier.time < block.lane_sync[watched_thread][earlier.thread % kWarpSize]);
}

}  // namespace kvassay::emulator::races
