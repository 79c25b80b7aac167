#pragma once

#include <cstdint>

namespace kvassay::reference {

// The finaliser of SplitMix64.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

constexpr int64_t fold(int64_t hash, int64_t word) {
  return static_cast<int64_t>(mix(static_cast<uint64_t>(hash ^ word)));
}

constexpr int64_t advance(int64_t previous, int64_t token, int64_t position) {
  return fold(fold(fold(previous, 0), token), position);
}

inline constexpr int64_t kChainHead = static_cast<int64_t>(mix(0xC0FFEE1234567890));

}  // namespace kvassay::reference
