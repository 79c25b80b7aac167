#include "core/tensor.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "core/arithmetic.h"

namespace kvassay {

Tensor Tensor::contiguous(void* data, DType dtype, std::span<const int64_t> shape, Device device) {
  if (shape.size() > kMaxRank) {
    throw std::invalid_argument("a tensor may have at most " + std::to_string(kMaxRank) +
                                " dimensions, got " + std::to_string(shape.size()));
  }
  Tensor tensor{
      .data = data, .dtype = dtype, .device = device, .rank = static_cast<int>(shape.size())};
  int64_t stride = 1;
  for (int dim = tensor.rank - 1; dim >= 0; --dim) {
    tensor.shape[dim] = shape[dim];
    tensor.strides[dim] = stride;
    stride = saturating_multiply(stride, std::max<int64_t>(shape[dim], 1));
  }
  return tensor;
}

Tensor Tensor::contiguous(void* data, DType dtype, std::initializer_list<int64_t> shape,
                          Device device) {
  return contiguous(data, dtype, std::span(shape.begin(), shape.size()), device);
}

bool Tensor::is_empty() const {
  return std::ranges::any_of(extents(), [](int64_t extent) { return extent <= 0; });
}

int64_t Tensor::element_count() const {
  if (is_empty()) return 0;
  int64_t count = 1;
  for (const int64_t extent : extents()) count = saturating_multiply(count, extent);
  return count;
}

bool Tensor::is_contiguous() const {
  if (is_empty()) return true;
  int64_t stride = 1;
  for (int dim = rank - 1; dim >= 0; --dim) {
    if (shape[dim] != 1 && strides[dim] != stride) return false;
    stride = saturating_multiply(stride, shape[dim]);
  }
  return true;
}

}  // namespace kvassay
