// Single elements of the tensors that reconcile() is given.
#pragma once

#include <cstdint>

#include "core/tensor.h"
#include "harness/cases/tensor_data.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

template <class T = int64_t>
T& cell(const Tensor& tensor, int64_t index = 0) {
  return tensor.as<T>()[index * tensor.strides[0]];
}

template <class T = int64_t>
T& cell(const Tensor& tensor, int64_t row, int64_t column) {
  return tensor.as<T>()[row * tensor.strides[0] + column * tensor.strides[1]];
}

template <class T>
T& cell(const Tensor& tensor, int64_t row, int64_t column, int64_t depth) {
  return (&cell<T>(tensor, row, column))[depth * tensor.strides[2]];
}

// The addresses of `count` neighbouring elements.
template <class T>
Range addresses_of(const T& first, int64_t count = 1) {
  const auto begin = reinterpret_cast<int64_t>(&first);
  return {begin, begin + count * static_cast<int64_t>(sizeof(T))};
}

}  // namespace kvassay::ops
