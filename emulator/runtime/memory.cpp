// Device memory is the heap, so ASan knows each allocation to the byte.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "emulator/runtime/device_address.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator {
namespace {

struct Allocation {
  size_t bytes;
  bool pinned;
  bool is_being_freed = false;  // Work that was put on a stream before that may still use it.
};

std::map<const void*, Allocation> allocations;

cudaError_t take_from_heap(void** pointer, size_t bytes, bool pinned) {
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  if (posix_memalign(pointer, 256, bytes) != 0) {
    return fail(cudaErrorMemoryAllocation, "out of memory");
  }
  allocations[*pointer] = {bytes, pinned};
  ++usage().allocations;
  return cudaSuccess;
}

cudaError_t allocate(void** pointer, size_t bytes, bool pinned) {
  *pointer = nullptr;
  if (const cudaError_t error = forbid_capture("memory was allocated during a capture"))
    return error;
  return take_from_heap(pointer, bytes, pinned);
}

cudaError_t check_can_free(void* pointer, bool pinned) {
  const auto found = allocations.find(pointer);
  if (found != allocations.end() && found->second.pinned == pinned && !found->second.is_being_freed)
    return cudaSuccess;
  return fail(cudaErrorInvalidValue, "the pointer is not one that this call can free");
}

cudaError_t release(void* pointer, bool pinned) {
  if (pointer == nullptr) return cudaSuccess;
  pointer = host_address(pointer);
  if (const cudaError_t error = check_can_free(pointer, pinned)) return error;
  if (const cudaError_t error = cudaDeviceSynchronize()) return error;
  allocations.erase(pointer);
  std::free(pointer);
  return cudaSuccess;
}

cudaMemoryType type_of(const void* pointer) {
  if (host_address(pointer) != pointer) return cudaMemoryTypeDevice;
  const std::span<const std::byte> bytes = allocation_around(pointer);
  if (bytes.empty()) return cudaMemoryTypeUnregistered;
  return allocations.at(bytes.data()).pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
}

// CUDA refuses a copy or a fill that runs past the end of an allocation of the device.
cudaError_t check_range(const void* pointer, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(host_address(pointer));
  const std::span<const std::byte> allocation = allocation_around(first);
  if (first == pointer || allocation.empty() ||
      std::cmp_less_equal(bytes, allocation.data() + allocation.size() - first))
    return cudaSuccess;
  return fail(cudaErrorInvalidValue, "the bytes run past the end of an allocation");
}

bool is_pageable(const void* pointer) { return type_of(pointer) == cudaMemoryTypeUnregistered; }

}  // namespace

std::span<const std::byte> allocation_around(const void* pointer) {
  auto after = allocations.upper_bound(pointer);
  if (after == allocations.begin()) return {};
  const auto& [begin, allocation] = *--after;
  if (reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(begin) >= allocation.bytes)
    return {};
  return {static_cast<const std::byte*>(begin), allocation.bytes};
}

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

// Stream-ordered allocations may be captured, and freeing them waits for nothing.
cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t /*stream*/) {
  return emulator::take_from_heap(pointer, bytes, false);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  if (pointer == nullptr) return cudaSuccess;
  pointer = emulator::host_address(pointer);
  if (const cudaError_t error = emulator::check_can_free(pointer, /*pinned=*/false)) return error;
  emulator::allocations.at(pointer).is_being_freed = true;
  const auto give_back = [](void* memory) {
    emulator::allocations.erase(memory);
    std::free(memory);
  };
  // The memory goes when the stream reaches this point, or with the graph that has captured it.
  return emulator::enqueue(stream, [owner = std::shared_ptr<void>(pointer, give_back)] {});
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  if (bytes == 0 || !emulator::is_pageable(pointer)) {
    return emulator::fail(cudaErrorInvalidValue, "only pageable bytes can be registered");
  }
  emulator::allocations[pointer] = {bytes, true};
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* pointer) {
  if (emulator::allocations.erase(pointer) != 0) return cudaSuccess;
  return emulator::fail(cudaErrorInvalidValue, "the pointer is not registered");
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const cudaMemoryType type = emulator::type_of(pointer);
  void* same = const_cast<void*>(pointer);
  *attributes = {type, 0, type != cudaMemoryTypeUnregistered ? same : nullptr,
                 type != cudaMemoryTypeDevice ? same : nullptr};
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  constexpr size_t kMaxPitch = 0x7fffffff;
  if (width > std::min(to_pitch, from_pitch) || std::max(to_pitch, from_pitch) > kMaxPitch) {
    return emulator::fail(cudaErrorInvalidValue, "a pitch must be from the width to 2^31 - 1");
  }
  cudaError_t error = cudaSuccess;
  for (size_t row = 0; row < height && error == cudaSuccess; ++row) {
    error = cudaMemcpyAsync(static_cast<char*>(to) + row * to_pitch,
                            static_cast<const char*>(from) + row * from_pitch, width, kind, stream);
  }
  return error;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  for (const void* side : {static_cast<const void*>(to), from}) {
    if (const cudaError_t error = emulator::check_range(side, bytes)) return error;
  }
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &capture);
  const auto copy = [=] {
    emulator::separate_launches();
    std::memcpy(emulator::host_address(to), emulator::host_address(from), bytes);
  };
  // CUDA has done with pageable memory when the call returns, unless it only captures the copy.
  if (capture == cudaStreamCaptureStatusNone &&
      (emulator::is_pageable(to) || emulator::is_pageable(from))) {
    if (const cudaError_t error = cudaStreamSynchronize(stream)) return error;
    copy();
    return cudaSuccess;
  }
  return emulator::enqueue(stream, copy);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind)) return error;
  return cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (const cudaError_t error = emulator::check_range(to, bytes)) return error;
  return emulator::enqueue(stream, [=] {
    emulator::separate_launches();
    std::memset(emulator::host_address(to), value, bytes);
  });
}

}  // namespace kvassay_emulated_cuda
