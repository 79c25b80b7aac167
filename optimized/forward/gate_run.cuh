#pragma once

#include "optimized/device/elements.cuh"

namespace kvassay::gate {

// A lane's floats as they lie in memory, in quads of four neighbours. It reads `count` of them, and
// each quad starts `spacing` elements after the one before it.
template <int kMost>
struct Run {
  __device__ Run(char* first, DType dtype, int count, uint32_t spacing = 4) : dtype(dtype) {
    if (dtype == DType::kFloat32) {
#pragma unroll
      for (int i = 0; i < kMost / 4; ++i) {
        if (4 * i < count)
          quads[i] = read_only<uint4>(first + uint64_t{sizeof(float)} * i * spacing);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kMost / 4; ++i) {
      const auto halves = 4 * i < count
                              ? read_only<uint2>(first + uint64_t{sizeof(uint16_t)} * i * spacing)
                              : uint2{};
      quads[i].x = halves.x;
      quads[i].y = halves.y;
    }
  }

  __device__ void unpack(float (&values)[kMost]) const {
    const auto fill = [&](DType known) {
#pragma unroll
      for (int i = 0; i < kMost; ++i) {
        const uint4& quad = quads[i / 4];
        const uint32_t words[] = {quad.x, quad.y, quad.z, quad.w};
        values[i] = known == DType::kFloat32 ? __uint_as_float(words[i % 4])
                                             : widen(known, words[i % 4 / 2] >> 16 * (i % 2));
      }
    };
    dtype == DType::kFloat32   ? fill(DType::kFloat32)
    : dtype == DType::kFloat16 ? fill(DType::kFloat16)
                               : fill(DType::kBfloat16);
  }

  uint4 quads[kMost / 4] = {};
  DType dtype;
};

}  // namespace kvassay::gate
