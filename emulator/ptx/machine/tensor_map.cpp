#include "emulator/ptx/machine/tensor_map.h"

#include <algorithm>

namespace kvassay::emulator::ptx {
namespace {

constexpr size_t kMapWordBytes = 16;

}  // namespace

TensorMap TensorMap::read(Warp& warp, int lane, Space space, uint64_t place) {
  constexpr uint64_t kAlignment = 64;
  if (place % kAlignment != 0) warp.fault(lane, "a misaligned tensor map");
  std::array<std::byte, kBytes> bytes;
  Accesses accesses(warp, space, kMapWordBytes);
  for (size_t at = 0; at < kBytes; at += kMapWordBytes)
    std::copy_n(accesses.read(lane, place + at), kMapWordBytes, &bytes[at]);
  return std::bit_cast<TensorMap>(bytes);
}

void TensorMap::write(Warp& warp, int lane, Space space, uint64_t place) const {
  const auto bytes = std::bit_cast<std::array<std::byte, kBytes>>(*this);
  Accesses accesses(warp, space, kMapWordBytes);
  for (size_t at = 0; at < kBytes; at += kMapWordBytes)
    accesses.write(lane, place + at, &bytes[at]);
}

// These are the rules of cuTensorMapEncodeTiled.
const char* TensorMap::problem() const {
  if (axes < 1 || axes > kMostAxes || element_bytes == 0) return "it has no valid rank or type";
  if (address % 16 != 0) return "its address is no multiple of 16";
  for (size_t axis = 0; axis < axes; ++axis) {
    if (extents[axis] < 1 || extents[axis] > uint64_t{1} << 32)
      return "an extent is not from 1 to 2^32";
    if (box[axis] < 1 || box[axis] > 256) return "an extent of its box is not from 1 to 256";
    if (steps[axis] < 1 || steps[axis] > 8) return "a step is not from 1 to 8";
    if (axis > 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >= uint64_t{1} << 40))
      return "a stride is no multiple of 16 bytes below 2^40";
  }
  const uint32_t row_bytes = box[0] * element_bytes;
  if (is_interleaved || swizzle > 3) return nullptr;
  if (row_bytes % 16 != 0) return "a row of its box is no multiple of 16 bytes";
  return swizzle != 0 && row_bytes > 16U << swizzle ? "a row of its box is wider than its swizzle"
                                                    : nullptr;
}

const char* TensorMap::obstacle() const {
  if (is_interleaved || swizzle > 3 || is_rounded)
    return "a tensor map with interleaving, tf32 or a swizzle of Blackwell's";
  const bool skips =
      std::any_of(steps.begin(), steps.begin() + axes, [](int step) { return step > 1; });
  return skips ? "a tensor map that skips elements" : nullptr;
}

}  // namespace kvassay::emulator::ptx
