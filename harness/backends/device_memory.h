// Where a kernel finds a call's tensors: on the host, on the emulator or on a GPU.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "harness/backends/backend.h"

namespace kvassay::harness {

// A `stream` is a cudaStream_t. All of these throw BackendFault if the device has failed.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  virtual std::string_view backend_name() const = 0;
  virtual std::string device() const = 0;
  virtual int compute_capability() const { return 0; }  // 90 for sm_90, and 0 if it is no GPU.

  // Makes the image's tensors visible to kernels that are launched on `stream` from now on.
  virtual Binding upload(const Image& image, void* stream) = 0;
  // Waits for `stream`, and brings the image up to date. Follows each upload that returned.
  virtual void download(const Image& image, void* stream) = 0;
  virtual void wait_for_all_streams() {}
  // Between an upload and its download, this gives the tensors their first values again.
  virtual void restore(const Image& /*image*/, const Image& /*original*/) {}
  // A stream that does not wait for the default one. Null on the host, which has no streams.
  virtual void* side_stream() { return nullptr; }
  // Waits for `stream`, and tells whether another still has work, if the device can know that.
  virtual bool has_work_outside(void* /*stream*/) { return false; }
  // Gives a function that launches, as a graph, what `launch` has put on the side stream. It is
  // empty if `launch` has spoilt the capture. `launch` must not throw.
  virtual std::function<void()> capture(const std::function<void()>& /*launch*/) { return {}; }
  // A sentence on what may explain a fault of the last call, if the device has seen such a thing.
  virtual std::string take_remark() { return ""; }
  // Why the device could not run all of the last call, or an empty text if it could.
  virtual std::string take_obstacle() { return ""; }
  virtual SourceLines take_news_of_lines() { return {}; }
  virtual Races take_races() { return {}; }
};

// Far from the harness's own memory, so that a wild access faults and does not corrupt it.
std::unique_ptr<DeviceMemory> make_host_memory();
// Needs only NVIDIA's driver. Throws NoGpu, or Unsupported if the GPU does not work.
std::unique_ptr<DeviceMemory> make_gpu_memory();
// Only in a program that links the emulator.
std::unique_ptr<DeviceMemory> make_emulator_memory(bool is_for_gpu_code = true);
// Only in a program that links the PTX machine.
std::unique_ptr<DeviceMemory> make_ptx_memory(std::string_view backend_name);

}  // namespace kvassay::harness
