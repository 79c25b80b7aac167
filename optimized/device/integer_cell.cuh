#pragma once

#include "core/arithmetic.h"
#include "optimized/device/elements.cuh"
#include "optimized/device/strided.cuh"

namespace kvassay {

// Whether a RowNumber can address the rows of this tensor.
inline bool has_near_rows(const Tensor& tensor) {
  return tensor.shape[0] <= kInt32Max &&
         (tensor.shape[0] <= 1 || tensor.strides[0] <= kInt32Max / element_bytes(tensor.dtype));
}

// An int32 or int64 that names a row of a tensor for which `has_near_rows` holds. It is kept in two
// words, so that only a few instructions lie between its load and the access to that row.
struct RowNumber {
  __device__ bool is_below(int64_t rows) const {
    return (high == 0) & (low < static_cast<uint32_t>(rows));
  }
  // It means nothing unless the number is below the tensor's rows.
  __device__ uint64_t offset(int64_t row_bytes) const {
    return uint64_t{low} * static_cast<uint32_t>(row_bytes);
  }
  __device__ int64_t value() const {
    return is_wide ? static_cast<int64_t>(uint64_t{high} << 32 | low) : static_cast<int32_t>(low);
  }

  uint32_t low;
  uint32_t high;  // It is 0 for an int32.
  bool is_wide;
};

// One element of an IntegerList, whose address is worked out before it may be read.
class IntegerCell {
 public:
  __device__ IntegerCell(const IntegerList& list, int64_t index)
      : address_(static_cast<const char*>(list.data) +
                 index * list.stride * (list.is_wide ? 8 : 4)),
        is_wide_(list.is_wide) {}

  __device__ const char* address() const { return address_; }
  __device__ RowNumber read() const {
    return {read_only<uint32_t>(address_),
            is_wide_ ? read_only<uint32_t>(address_ + sizeof(uint32_t)) : 0, is_wide_};
  }

 private:
  const char* address_;
  bool is_wide_;
};

}  // namespace kvassay
