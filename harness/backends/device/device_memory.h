// What differs between the emulator and a GPU. Each implements this once.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <string_view>

#include "harness/backends/backend.h"

namespace kvassay::harness {

class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  virtual std::string_view backend_name() const = 0;
  virtual std::string device() const = 0;

  // Makes the image's tensors visible to kernels that are launched on `stream` from now on.
  virtual Binding upload(const Image& image, cudaStream_t stream) = 0;
  // Waits for `stream`, and brings the image up to date. Follows each upload that returned.
  virtual void download(const Image& image, cudaStream_t stream) = 0;
  virtual Races take_races() { return {}; }
};

// Throws Unsupported if there is no device.
std::unique_ptr<DeviceMemory> make_device_memory();

}  // namespace kvassay::harness
