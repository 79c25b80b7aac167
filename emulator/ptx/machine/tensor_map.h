// The machine's own form of a CUtensorMap, whose 128 bytes CUDA keeps opaque.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "emulator/ptx/machine/accesses.h"

namespace kvassay::emulator::ptx {

// Each of its arrays begins with the innermost axis.
struct TensorMap {
  static constexpr size_t kBytes = 128;
  static constexpr size_t kMostAxes = 5;

  static TensorMap read(Warp& warp, int lane, Space space, uint64_t place);
  void write(Warp& warp, int lane, Space space, uint64_t place) const;

  // Why CUDA would refuse it, or null.
  const char* problem() const;
  // What it has that the machine lacks, or null.
  const char* obstacle() const;

  uint64_t address;
  std::array<uint64_t, kMostAxes> extents;
  std::array<uint64_t, kMostAxes - 1> strides;  // In bytes, from the second axis on.
  std::array<uint32_t, kMostAxes> box;
  std::array<uint8_t, kMostAxes> steps;
  uint8_t axes;
  uint8_t element_bytes;
  uint8_t is_rounded;  // To tf32.
  uint8_t is_interleaved;
  uint8_t fills_with_nan;
  uint8_t swizzle;  // 0 for none, and then 1, 2 and 3 for rows of 32, 64 and 128 bytes.
  std::array<uint8_t, 17> unused;
};
static_assert(sizeof(TensorMap) == TensorMap::kBytes);

// Swizzling moves a piece of 16 bytes within its row, by bits of its address in shared memory.
// `row_bytes` is 16 for no swizzle.
constexpr uint32_t swizzled(uint32_t address, uint32_t row_bytes) {
  return address ^ (address >> 3 & (row_bytes - 16));
}

}  // namespace kvassay::emulator::ptx
