#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "core/tensor.h"

namespace kvassay {

// An int32 [rows, layers, k] tensor, whose rows are read as layers * k cells.
struct TopkRows {
  static constexpr int kPackCells = 4;

  static TopkRows of(const Tensor& tensor, void* address) {
    return {static_cast<int32_t*>(address), tensor.strides[0], tensor.strides[1],
            tensor.strides[2]};
  }

  // Whether each row is a whole number of aligned int4s.
  static bool is_packed(Tensor tensor) {
    const bool rows_are_aligned = tensor.shape[0] == 1 || tensor.strides[0] % kPackCells == 0;
    tensor.shape[0] = 1;
    return rows_are_aligned && tensor.is_contiguous() && tensor.element_count() % kPackCells == 0 &&
           tensor.address() % sizeof(int4) == 0;
  }

  __host__ __device__ int32_t* at(int64_t row, int64_t layer, int64_t index) const {
    return data + row * row_stride + layer * layer_stride + index * index_stride;
  }
  __device__ int4* packs(int64_t row) const {
    return reinterpret_cast<int4*>(data + row * row_stride);
  }

  int32_t* data;
  int64_t row_stride;
  int64_t layer_stride;
  int64_t index_stride;
};

}  // namespace kvassay
