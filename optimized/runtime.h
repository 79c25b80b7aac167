// What every launcher needs of the host side.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "optimized/launch_options.h"

namespace kvassay {

inline void check_cuda(cudaError_t error, const char* call) {
  if (error != cudaSuccess) throw CudaError(error, call);
}

// Makes a device current until the end of the scope.
class CurrentDevice {
 public:
  explicit CurrentDevice(Device device);
  ~CurrentDevice();  // NOLINT(performance-trivially-destructible): only the emulator's is trivial.
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  int attribute(cudaDeviceAttr which) const;
  int multiprocessors() const { return attribute(cudaDevAttrMultiProcessorCount); }

 private:
  int index_;
  int previous_ = 0;
};

// Of a kernel on the current device. CUDA takes a microsecond to tell each, so they are kept.
struct KernelFacts {
  int blocks_a_multiprocessor;
  // Its code has the wait of a Pending, and the driver can capture such a launch in a graph.
  bool may_start_early;
};
KernelFacts facts_of(const void* kernel, int threads, size_t shared_bytes);

struct Candidate {
  std::string_view name;
  bool fits = true;
  bool preferred = true;
};

// The forced variant, or else the first that fits and is preferred. Throws UnsupportedVariant.
std::string_view choose_variant(std::string_view forced,
                                std::initializer_list<Candidate> candidates);

// Throws std::invalid_argument unless the workspace is large enough and aligned.
void require_workspace(const Workspace& workspace, int64_t bytes);

bool is_capturing(cudaStream_t stream);

// The values of a 1-D int32 or int64 tensor, once the stream's work is done. Throws
// std::invalid_argument if it is on the device and the stream is capturing.
std::vector<int64_t> read_integers(const Tensor& list, cudaStream_t stream);

// Where kernels reach a host tensor; null if it is not pinned.
void* device_address(const Tensor& host_tensor);

template <class T>
T* data_or_null(const std::optional<Tensor>& tensor) {
  return tensor ? tensor->as<T>() : nullptr;
}

}  // namespace kvassay
