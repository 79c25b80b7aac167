// The runtime's functions that are about the device and its memory.
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

#include "emulator/ptx/host/stand_in.h"
#include "emulator/ptx/machine/global_memory.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/runtime/device_address.h"
#include "emulator/runtime/device_limits.h"
#include "emulator/runtime/state.h"
#include "support/ptx_arch.h"

namespace kvassay::emulator::ptx {
namespace {

struct DeviceFact {
  int attribute;     // Its cudaDeviceAttr.
  size_t offset_12;  // Its place in the cudaDeviceProp of CUDA 12, and of CUDA 13.
  size_t offset_13;
  int value;
};

[[maybe_unused]] const bool has_read_arch = [] {
  const char* arch = std::getenv(support::kPtxArchVariable);
  if (arch != nullptr && arch == std::string_view(support::kHopperArch)) become_hopper();
  return true;
}();

// Those of an A100 or an H100, but for the number of multiprocessors.
std::vector<DeviceFact> device_facts() {
  const auto shared_bytes = static_cast<int>(most_shared_bytes());
  return {{1, 320, 320, kMaxBlockThreads},
          {2, 324, 324, 1024},
          {3, 328, 328, 1024},
          {4, 332, 332, 64},  // The largest block.
          {5, 336, 336, INT32_MAX},
          {6, 340, 340, 65535},
          {7, 344, 344, 65535},  // The largest grid.
          {8, 296, 296, kDefaultSharedBytes},
          {10, 308, 308, kWarpSize},
          {12, 304, 304, 65536},  // The registers of a block.
          {cudaDevAttrMultiProcessorCount, 388, 384, config().multiprocessors},
          {38, 616, 596, (is_hopper() ? 50 : 40) << 20},  // The L2 cache.
          {39, 624, 604, 2048},                           // The threads of a multiprocessor.
          {cudaDevAttrComputeCapabilityMajor, 360, 360, is_hopper() ? 9 : 8},
          {cudaDevAttrComputeCapabilityMinor, 364, 364, 0},
          {81, 640, 624, shared_bytes + 1024},  // The shared memory of a multiprocessor.
          {82, 648, 632, 65536},                // The registers of a multiprocessor.
          {95, 688, 668, 1},                    // It has cooperative launches.
          {cudaDevAttrMaxSharedMemoryPerBlockOptin, 696, 672, shared_bytes},
          {106, 712, 688, 32},     // The blocks of a multiprocessor.
          {111, 720, 696, 1024}};  // The shared memory that CUDA keeps of each block.
}

cudaError_t get_device_attribute(int* value, int attribute, int device) {
  const std::vector<DeviceFact> facts = device_facts();
  const auto found = std::ranges::find(facts, attribute, &DeviceFact::attribute);
  if (found == facts.end()) give_up(fmt::format("a query of the device's attribute {}", attribute));
  *value = found != facts.end() ? found->value : 1;
  return cudaSetDevice(device);
}

cudaError_t get_properties(char* properties, int device, size_t bytes,
                           size_t DeviceFact::* offset) {
  std::memset(properties, 0, bytes);
  std::ranges::copy(std::string_view("PTX machine"), properties);
  for (const DeviceFact& fact : device_facts())
    std::memcpy(properties + fact.*offset, &fact.value, sizeof(fact.value));
  return cudaSetDevice(device);
}

cudaError_t get_properties_12(char* properties, int device) {
  return get_properties(properties, device, 1032, &DeviceFact::offset_12);
}
cudaError_t get_properties_13(char* properties, int device) {
  return get_properties(properties, device, 1008, &DeviceFact::offset_13);
}

cudaError_t get_version(int* version) {
  constexpr int kCuda13 = 13000;
  *version = kCuda13;
  return cudaSuccess;
}

// A framework's tensors are on the device, although the runtime has not allocated them.
cudaError_t get_pointer_attributes(cudaPointerAttributes* attributes, void* pointer) {
  const cudaError_t error = cudaPointerGetAttributes(attributes, pointer);
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (attributes->type == cudaMemoryTypeUnregistered && usable_bytes_around(address).holds(address))
    *attributes = {cudaMemoryTypeDevice, 0, pointer, nullptr};
  return error;
}

// A run must repeat, so new memory does not hold what the heap happens to.
cudaError_t handed_out(cudaError_t error, void** pointer, size_t bytes) {
  constexpr size_t kMostJunkBytes = 1 << 28;  // A kernel may never touch most of a larger one.
  if (error == cudaSuccess && bytes <= kMostJunkBytes)
    std::fill_n(static_cast<std::byte*>(*pointer), bytes, junk_byte());
  *pointer = device_address(*pointer);
  return error;
}

cudaError_t allocate(void** pointer, size_t bytes) {
  return handed_out(cudaMalloc(pointer, bytes), pointer, bytes);
}

cudaError_t allocate_on_stream(void** pointer, size_t bytes, cudaStream_t stream) {
  return handed_out(cudaMallocAsync(pointer, bytes, stream), pointer, bytes);
}

cudaError_t allocate_on_host(void** pointer, size_t bytes, unsigned /*flags*/) {
  return cudaMallocHost(pointer, bytes);
}

// The host and kernels both use it under its own address, as they do pinned memory.
cudaError_t allocate_managed(void** pointer, size_t bytes, unsigned /*flags*/) {
  return cudaMalloc(pointer, bytes);
}

cudaError_t get_device_pointer(void** on_device, void* on_host, unsigned /*flags*/) {
  *on_device = on_host;
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
KVASSAY_STAND_IN(cudaDeviceGetAttribute, get_device_attribute);
KVASSAY_STAND_IN(cudaGetDeviceProperties_v2, get_properties_12);
KVASSAY_STAND_IN(cudaGetDeviceProperties, get_properties_13);
KVASSAY_STAND_IN(cudaDriverGetVersion, get_version);
KVASSAY_STAND_IN(cudaRuntimeGetVersion, get_version);
KVASSAY_STAND_IN(cudaMalloc, allocate);
KVASSAY_STAND_IN(cudaMallocAsync, allocate_on_stream);
KVASSAY_STAND_IN(cudaMallocManaged, allocate_managed);
KVASSAY_STAND_IN(cudaHostAlloc, allocate_on_host);
KVASSAY_STAND_IN(cudaHostGetDevicePointer, get_device_pointer);
KVASSAY_AS_EMULATED(cudaHostRegister);
KVASSAY_AS_EMULATED(cudaHostUnregister);
KVASSAY_AS_EMULATED(cudaGetErrorName);
KVASSAY_AS_EMULATED(cudaGetErrorString);
KVASSAY_AS_EMULATED(cudaGetLastError);
KVASSAY_AS_EMULATED(cudaPeekAtLastError);
KVASSAY_AS_EMULATED(cudaGetDeviceCount);
KVASSAY_AS_EMULATED(cudaGetDevice);
KVASSAY_AS_EMULATED(cudaSetDevice);
KVASSAY_AS_EMULATED(cudaDeviceSynchronize);
KVASSAY_STAND_IN(cudaPointerGetAttributes, get_pointer_attributes);
KVASSAY_AS_EMULATED(cudaMallocHost);
KVASSAY_AS_EMULATED(cudaFree);
KVASSAY_AS_EMULATED(cudaFreeAsync);
KVASSAY_AS_EMULATED(cudaFreeHost);
KVASSAY_AS_EMULATED(cudaMemcpy);
KVASSAY_AS_EMULATED(cudaMemcpyAsync);
KVASSAY_AS_EMULATED(cudaMemcpy2DAsync);
KVASSAY_AS_EMULATED(cudaMemset);
KVASSAY_AS_EMULATED(cudaMemsetAsync);
// NOLINTEND(readability-identifier-naming)

}  // namespace kvassay::emulator::ptx
