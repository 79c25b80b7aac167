#pragma once

#include <cstdint>

namespace kvassay::harness {

// The least that any kernel must do for a call. A benchmark's floor is the slowest of these.
struct Work {
  bool operator==(const Work&) const = default;

  int64_t device_bytes = 0;  // Read or written, once each.
  int64_t host_bytes = 0;    // Across the bus, in the busier direction.
  int64_t serial_mixes = 0;  // The longest chain of hash rounds that depend on each other.
  int64_t flops = 0;         // Of matrix products. It sets no floor.
};

}  // namespace kvassay::harness
