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

}  // namespace kvassay
