// Both of the emulator's front ends work on the image in place, and share its streams and graphs.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "harness/backends/device_memory.h"

namespace kvassay::harness {

class EmulatedMemory : public DeviceMemory {
 public:
  Binding upload(const Image& image, void* stream) final;
  void download(const Image& image, void* stream) final;
  void wait_for_all_streams() final;
  void restore(const Image& image, const Image& original) final;
  void* side_stream() final;
  bool has_work_outside(void* stream) final;
  std::function<void()> capture(const std::function<void()>& launch) final;
  std::string take_remark() override;
  Races take_races() final;

 private:
  // In between these two, touching a byte of the image that is no element of a tensor is a fault.
  virtual void guard(const Image& image) = 0;
  virtual void stop_guarding(const Image& image) = 0;
  virtual Binding binding_for_kernels(const Image& image) const { return image.binding(); }

  cudaStream_t side_stream_ = nullptr;
};

// Such as "past the end of out, at byte 0". It is empty for an address in none of the image's
// blocks.
std::string describe_address(const Image& image, uintptr_t address);

}  // namespace kvassay::harness
