// Tensors as Eigen arrays. Eigen's own index checks stay on in every build of this folder.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <optional>

#include "core/tensor.h"

namespace kvassay::reference {

template <class T>
using Vector =
    Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>, Eigen::Unaligned, Eigen::InnerStride<>>;

template <class T>
using Matrix = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                          Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

template <class T>
Vector<T> vector(const Tensor& tensor) {
  return {tensor.as<T>(), tensor.shape[0], Eigen::InnerStride<>(tensor.strides[0])};
}

template <class T>
Matrix<T> matrix(const Tensor& tensor) {
  return {tensor.as<T>(), tensor.shape[0], tensor.shape[1], {tensor.strides[0], tensor.strides[1]}};
}

// Returns the matrix at one index of a 3-D tensor's first dimension.
template <class T>
Matrix<T> slice(const Tensor& tensor, int64_t index) {
  eigen_assert(index >= 0 && index < tensor.shape[0]);
  return {tensor.as<T>() + (tensor.is_empty() ? 0 : index * tensor.strides[0]),
          tensor.shape[1],
          tensor.shape[2],
          {tensor.strides[1], tensor.strides[2]}};
}

template <class T>
T& scalar(const Tensor& tensor) {
  return *tensor.as<T>();
}

inline bool within(int64_t index, int64_t size) { return index >= 0 && index < size; }

inline int64_t wrapping_sum(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

}  // namespace kvassay::reference
