// Remembers which violations have had a row of the ring, so that old damage, which every step finds
// again, cannot crowd out new.
#pragma once

#include "optimized/canary/hash.cuh"
#include "optimized/guard_step/guard_launch.h"

namespace kvassay {

struct RepeatFilter {
  static constexpr int kProbes = 8;

  template <class... Words>
  static __device__ unsigned long long print_of(Words... words) {
    uint64_t bits = 0;
    ((bits = (bits ^ (bits >> 29) ^ static_cast<uint64_t>(words)) * 0x9E3779B97F4A7C15), ...);
    return splitmix(bits) | 1;  // 0 is a free place.
  }

  // Whether it was there already. Else it is now, if there is room.
  __device__ bool note(unsigned long long print) const {
#pragma unroll 1
    for (int probe = 0; probe < kProbes; ++probe) {
      const unsigned long long found = atomicCAS(place(print, probe), 0ULL, print);
      if (found == 0 || found == print) return found == print;
    }
    return false;
  }

  __device__ void forget(unsigned long long print) const {
#pragma unroll 1
    for (int probe = 0; probe < kProbes; ++probe) atomicCAS(place(print, probe), print, 0ULL);
  }

  __device__ unsigned long long* place(unsigned long long print, int probe) const {
    return prints + ((print >> 1) + probe) % kRememberedViolations;
  }

  unsigned long long* prints;  // Null if every violation is to have a row.
  unsigned long long* repeats;
};

}  // namespace kvassay
