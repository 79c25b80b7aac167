#pragma once

#include "core/allocator.h"

namespace kvassay {

// cudaMalloc and cudaFree on one device.
class DeviceAllocator : public Allocator {
 public:
  explicit DeviceAllocator(int device_index = 0) : device_(Device::cuda(device_index)) {}

  std::shared_ptr<void> allocate(int64_t bytes) override;
  Device device() const override { return device_; }

 private:
  Device device_;
};

}  // namespace kvassay
