// Device memory is the heap, so ASan knows each allocation to the byte.
#include <cstdlib>
#include <cstring>
#include <map>

#include "emulator/runtime.h"

namespace kvassay::emulator {
namespace {

struct Allocation {
  size_t bytes;
  bool pinned;
};

std::map<const void*, Allocation> allocations;

cudaError_t allocate(void** pointer, size_t bytes, bool pinned) {
  *pointer = nullptr;
  if (const cudaError_t error = forbid_capture("memory was allocated during a capture"))
    return error;
  if (bytes == 0) return cudaSuccess;
  if (posix_memalign(pointer, 256, bytes) != 0) {
    return fail(cudaErrorMemoryAllocation, "out of memory");
  }
  allocations[*pointer] = {bytes, pinned};
  return cudaSuccess;
}

cudaError_t release(void* pointer, bool pinned) {
  if (pointer == nullptr) return cudaSuccess;
  const auto found = allocations.find(pointer);
  if (found == allocations.end() || found->second.pinned != pinned) {
    return fail(cudaErrorInvalidValue, "the pointer is not one that this call can free");
  }
  if (const cudaError_t error = cudaDeviceSynchronize()) return error;
  allocations.erase(found);
  std::free(pointer);
  return cudaSuccess;
}

bool is_pageable(const void* pointer) {
  auto after = allocations.upper_bound(pointer);
  if (after == allocations.begin()) return true;
  const auto& [begin, allocation] = *--after;
  return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(begin) >=
         allocation.bytes;
}

}  // namespace
}  // namespace kvassay::emulator

inline namespace kvassay_emulated_cuda {

namespace emulator = kvassay::emulator;

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return emulator::allocate(pointer, bytes, false);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return emulator::allocate(pointer, bytes, true);
}
cudaError_t cudaFree(void* pointer) { return emulator::release(pointer, false); }
cudaError_t cudaFreeHost(void* pointer) { return emulator::release(pointer, true); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  // CUDA has done with pageable memory when the call returns.
  if (emulator::is_pageable(to) || emulator::is_pageable(from)) {
    if (const cudaError_t error = cudaStreamSynchronize(stream)) return error;
    std::memcpy(to, from, bytes);
    return cudaSuccess;
  }
  return emulator::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind)) return error;
  return cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  return emulator::enqueue(stream, [=] { std::memset(to, value, bytes); });
}

}  // namespace kvassay_emulated_cuda
