#pragma once

#include <cstdint>

namespace kvassay::harness {

// The least work that any kernel must do for a call. A benchmark's floor is the time of whichever
// part takes longest.
struct Work {
  bool operator==(const Work&) const = default;

  int64_t device_bytes = 0;  // Bytes read or written on the device, each counted once.
  int64_t host_bytes = 0;    // Bytes copied between host and device, in the busier direction.
  int64_t serial_mixes = 0;  // The longest chain of hash rounds that depend on each other.
  int64_t flops = 0;  // The operations of matrix products. They do not count towards the floor.
};

}  // namespace kvassay::harness
