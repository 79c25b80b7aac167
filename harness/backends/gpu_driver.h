// The few calls of NVIDIA's driver that moving tensors takes. It is loaded at run time, so that
// testing a Triton or PyTorch kernel needs no CUDA Toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "harness/backends/backend.h"

namespace kvassay::harness {

// This machine has no GPU that the kernels may use. A GPU that is there and does not work is a
// plain Unsupported.
class NoGpu : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

int visible_gpus();  // 0 without a driver.

// A device's primary context, which the CUDA runtime and the frameworks use too. It is current on
// this thread for as long as this lives. A call that fails throws BackendFault.
class Gpu {
 public:
  explicit Gpu(int index = 0);  // Throws NoGpu or Unsupported.
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  const std::string& name() const { return name_; }
  int compute_capability() const { return compute_capability_; }

  // The memory that is free now, or 0 if the GPU serves only one process at a time.
  int64_t bytes_for_other_processes() const;

  // Device memory, or pinned host memory that kernels can reach. Throws Unsupported.
  std::shared_ptr<std::byte> allocate(int64_t bytes, bool on_host) const;
  void copy(void* to, const void* from, int64_t bytes, void* stream) const;
  void clear(void* device_memory, int64_t bytes, void* stream) const;
  std::shared_ptr<void> create_stream() const;  // It does not wait for the default stream.
  // As DeviceMemory::capture().
  std::function<void()> capture(void* stream, const std::function<void()>& launch) const;
  void wait_for(void* stream) const;
  void wait_for_all_streams() const;

 private:
  std::string name_;
  int compute_capability_ = 0;
  bool is_exclusive_ = false;
  void* previous_context_ = nullptr;
};

}  // namespace kvassay::harness
