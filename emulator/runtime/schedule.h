#pragma once

#include <bit>
#include <cstdint>

namespace kvassay::emulator {

// The random choices of a schedule.
class Schedule {
 public:
  explicit Schedule(uint64_t seed = 0) : state_(seed) {}

  // Knuth's MMIX generator, whose upper bits are good enough to order threads.
  uint32_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<uint32_t>((state_ ^ state_ >> 29) * 0xBF58476D1CE4E5B9 >> 32);
  }

  // The index of one set bit of `bits`, which must not be 0.
  int pick_bit(uint32_t bits) {
    const int start = static_cast<int>(uint64_t{next()} * std::bit_width(bits) >> 32);
    return start + std::countr_zero(bits >> start);
  }

 private:
  uint64_t state_;
};

}  // namespace kvassay::emulator
