#include "guard/memory.h"

#include <cstring>

#include "core/arithmetic.h"
#include "optimized/cuda_resource.h"
#include "optimized/device_allocator.h"

namespace kvassay::guard {

Tensor Memory::tensor(DType dtype, std::initializer_list<int64_t> shape, int fill) {
  Tensor tensor = Tensor::contiguous(nullptr, dtype, shape, device_);
  const int64_t bytes = saturating_multiply(tensor.element_count(), element_bytes(dtype));
  tensor.data = on_device_.emplace_back(DeviceAllocator(device_.index).allocate(bytes)).get();
  if (tensor.data == nullptr)
    throw CudaError(cudaErrorMemoryAllocation,
                    "allocating " + std::to_string(bytes) + " bytes for the guard");
  device_bytes_ += bytes;
  check_cuda(cudaMemsetAsync(tensor.data, fill, bytes), "cudaMemsetAsync");
  return tensor;
}

void* Memory::copy_of(const void* host, int64_t bytes) {
  void* copy = tensor(DType::kUint8, {bytes}).data;
  check_cuda(cudaMemcpy(copy, host, bytes, cudaMemcpyHostToDevice), "cudaMemcpy");
  return copy;
}

void* Memory::pinned(int64_t bytes) {
  void* memory = nullptr;
  check_cuda(cudaMallocHost(&memory, bytes), "cudaMallocHost");
  pinned_.push_back(own_cuda_resource(device_, memory, cudaFreeHost));
  return std::memset(memory, 0, bytes);
}

}  // namespace kvassay::guard
