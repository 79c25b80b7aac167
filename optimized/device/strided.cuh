#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "core/tensor.h"

namespace kvassay {

// A 1-D input with any stride.
template <class T>
struct Strided {
  static Strided of(const Tensor& tensor) { return {tensor.as<const T>(), tensor.strides[0]}; }
  __device__ T operator[](int64_t index) const { return __ldg(data + index * stride); }

  const T* data;
  int64_t stride;
};

// The same, of int32 or int64.
struct IntegerList {
  static IntegerList of(const Tensor& tensor) {
    return {tensor.data, tensor.strides[0], tensor.dtype == DType::kInt64};
  }
  __device__ int64_t operator[](int64_t index) const {
    return is_wide ? __ldg(static_cast<const int64_t*>(data) + index * stride)
                   : __ldg(static_cast<const int32_t*>(data) + index * stride);
  }

  const void* data;
  int64_t stride;
  bool is_wide;
};

}  // namespace kvassay
