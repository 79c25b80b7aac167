#pragma once

#include <cstdint>

#include "optimized/device/thread.cuh"
#include "optimized/runtime.h"

namespace kvassay {

// The size of a block for a kernel with a thread for each item. A short job takes the smallest
// blocks that each get a multiprocessor of their own, so that as many as possible share its loads.
inline int threads_to_spread(int64_t items, int most, const CurrentDevice& device) {
  const int64_t multiprocessors = device.multiprocessors();
  int threads = most;
  while (threads > kWarpSize && threads / 2 * multiprocessors >= items) threads /= 2;
  return threads;
}

}  // namespace kvassay
