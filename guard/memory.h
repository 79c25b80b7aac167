#pragma once

#include <memory>
#include <vector>

#include "core/tensor.h"

namespace kvassay::guard {

// Owns what a guard allocates. Every function may throw CudaError, and works on the default stream.
class Memory {
 public:
  explicit Memory(Device device) : device_(device) {}

  // Each byte of the new tensor is set to `fill`.
  Tensor tensor(DType dtype, std::initializer_list<int64_t> shape, int fill = 0);
  void* copy_of(const void* host, int64_t bytes);
  void* pinned(int64_t bytes);  // The memory starts as zeros.
  int64_t device_bytes() const { return device_bytes_; }

 private:
  Device device_;
  int64_t device_bytes_ = 0;
  std::vector<std::shared_ptr<void>> pinned_;
  std::vector<std::shared_ptr<void>> on_device_;  // Freed first, since cudaFree waits for kernels.
};

}  // namespace kvassay::guard
