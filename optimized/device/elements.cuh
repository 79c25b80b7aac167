// Elements of any dtype, one at a time or in packs of 16 bytes.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "core/tensor.h"

namespace kvassay {

inline constexpr int kPackBytes = 16;
inline constexpr int kPackReals = 8;  // The 16-bit floats in a pack.

// Whether each row of the tensor is whole runs of this many aligned and adjacent elements.
inline bool has_aligned_runs(const Tensor& tensor, int64_t elements) {
  const int last = tensor.rank - 1;
  const int64_t bytes = std::min<int64_t>(elements * element_bytes(tensor.dtype), kPackBytes);
  for (int dim = 0; dim < last; ++dim) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] % (bytes / element_bytes(tensor.dtype)) != 0)
      return false;
  }
  return tensor.strides[last] == 1 && tensor.shape[last] % elements == 0 &&
         tensor.address() % bytes == 0;
}

inline bool has_whole_packs(const Tensor& tensor) {
  return has_aligned_runs(tensor, kPackBytes / element_bytes(tensor.dtype));
}

// A tensor whose steps are counted in bytes. A dimension of one element has a step of 0.
template <int kRank>
struct Bytes {
  static Bytes of(const Tensor& tensor) {
    Bytes bytes{.data = tensor.as<char>()};
    for (int dim = 0; dim < kRank && !tensor.is_empty(); ++dim)
      bytes.steps[dim] =
          tensor.shape[dim] > 1 ? tensor.strides[dim] * element_bytes(tensor.dtype) : 0;
    return bytes;
  }

  // The dimensions that are left out are at 0.
  template <class... Indices>
  __device__ char* at(Indices... indices) const {
    int64_t offset = 0;
    int dim = 0;
    ((offset += indices * steps[dim++]), ...);
    return data + offset;
  }

  char* data;
  int64_t steps[kRank];
};

template <class T>
__device__ T& element_at(char* address) {
  return *reinterpret_cast<T*>(address);
}

template <class T>
__device__ T read_only(const char* address) {
  return __ldg(reinterpret_cast<const T*>(address));
}

// Has the addresses worked out here, such as before a kernel waits for the one before it. The
// assembler would move that work past the wait, but not past a way out, which no real address
// takes. A sleep or a trap would hold it too, but then the assembler makes every later access
// slower.
template <class... Addresses>
__device__ void work_out_now([[maybe_unused]] Addresses... addresses) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .pred leaves; setp.eq.s64 leaves, %0, -1;"
      " @leaves griddepcontrol.wait; @leaves exit; }" ::"l"(
          (reinterpret_cast<uintptr_t>(addresses) & ...)));
#endif
}

__device__ inline void copy_element(char* to, char* from, int bytes) {
  if (bytes == 1) *to = *from;
  if (bytes == 2) element_at<uint16_t>(to) = element_at<uint16_t>(from);
  if (bytes == 4) element_at<uint32_t>(to) = element_at<uint32_t>(from);
  if (bytes == 8) element_at<uint64_t>(to) = element_at<uint64_t>(from);
}

// These take float16 or bfloat16.
__device__ inline float widen(DType dtype, uint16_t bits) {
  return dtype == DType::kFloat16 ? __half2float(__ushort_as_half(bits))
                                  : __uint_as_float(uint32_t{bits} << 16);
}

__device__ inline uint16_t narrow(DType dtype, float value) {
  return dtype == DType::kFloat16 ? __half_as_ushort(__float2half_rn(value))
                                  : __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

template <DType kDtype>
__device__ uint32_t narrow_pair(float low, float high) {
  uint32_t pair = 0;
#ifdef __CUDA_ARCH__
  if (kDtype == DType::kFloat16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  if (kDtype == DType::kBfloat16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
#else
  pair = narrow(kDtype, low) | uint32_t{narrow(kDtype, high)} << 16;
#endif
  return pair;
}

// These take float32 too.
__device__ inline float read_real(DType dtype, char* address) {
  return dtype == DType::kFloat32 ? element_at<float>(address)
                                  : widen(dtype, element_at<uint16_t>(address));
}

__device__ inline void write_real(DType dtype, char* address, float value) {
  if (dtype == DType::kFloat32) {
    element_at<float>(address) = value;
  } else {
    element_at<uint16_t>(address) = narrow(dtype, value);
  }
}

// Eight adjacent floats, which are widened only when they are used, so that several loads can be in
// flight.
struct RealPack {
  static __device__ RealPack read(DType dtype, const char* address) {
    RealPack pack{read_only<uint4>(address), {}};
    if (dtype == DType::kFloat32) pack.second = read_only<uint4>(address + kPackBytes);
    return pack;
  }

  template <DType kDtype>
  static __device__ RealPack of(const float (&values)[kPackReals]) {
    const auto word = [&](int i) {
      return kDtype == DType::kFloat32
                 ? __float_as_uint(values[i])
                 : narrow_pair<kDtype>(values[2 * (i % 4)], values[2 * (i % 4) + 1]);
    };
    return {make_uint4(word(0), word(1), word(2), word(3)),
            make_uint4(word(4), word(5), word(6), word(7))};
  }

  __device__ void write(DType dtype, char* address) const {
    element_at<uint4>(address) = first;
    if (dtype == DType::kFloat32) element_at<uint4>(address + kPackBytes) = second;
  }

  __device__ void unpack(DType dtype, float (&values)[kPackReals]) const {
    const uint32_t words[] = {first.x,  first.y,  first.z,  first.w,
                              second.x, second.y, second.z, second.w};
    const auto fill = [&](DType known) {
#pragma unroll
      for (int i = 0; i < kPackReals; ++i)
        values[i] = known == DType::kFloat32 ? __uint_as_float(words[i])
                                             : widen(known, words[i / 2] >> 16 * (i % 2));
    };
    dtype == DType::kFloat32   ? fill(DType::kFloat32)
    : dtype == DType::kFloat16 ? fill(DType::kFloat16)
                               : fill(DType::kBfloat16);
  }

  uint4 first;
  uint4 second;  // Only float32 takes this too.
};

}  // namespace kvassay
