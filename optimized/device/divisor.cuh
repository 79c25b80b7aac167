// Division by a number that the host knows, as one multiplication. A division instruction takes the
// GPU over a hundred cycles.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>

namespace kvassay {

class Divisor {
 public:
  // `value` must be positive.
  explicit Divisor(int value)
      : value_(value),
        shift_(31 + static_cast<int>(std::bit_width(static_cast<uint32_t>(value - 1)))),
        multiplier_(static_cast<uint32_t>(((uint64_t{1} << shift_) + value - 1) / value)) {}

  __host__ __device__ int value() const { return value_; }
  // `number` must not be negative.
  __host__ __device__ int quotient(int number) const {
    return static_cast<int>(uint64_t{multiplier_} * static_cast<uint32_t>(number) >> shift_);
  }
  // `number` must be positive.
  __host__ __device__ int quotient_rounded_up(int number) const { return quotient(number - 1) + 1; }

 private:
  int value_;
  int shift_;
  uint32_t multiplier_;
};

}  // namespace kvassay
