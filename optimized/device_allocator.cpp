#include "optimized/device_allocator.h"

#include <algorithm>

#include "optimized/cuda_resource.h"

namespace kvassay {

std::shared_ptr<void> DeviceAllocator::allocate(int64_t bytes) {
  const CurrentDevice current(device_);
  void* memory = nullptr;
  // cudaMalloc gives null for 0 bytes, which would read as a failure.
  const cudaError_t error = cudaMalloc(&memory, std::max<int64_t>(bytes, 1));
  if (error == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Handled here, so the caller's next check must not see it.
    return nullptr;
  }
  check_cuda(error, "cudaMalloc");
  return own_cuda_resource(device_, memory, cudaFree);
}

}  // namespace kvassay
