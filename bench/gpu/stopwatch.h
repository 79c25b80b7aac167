// Times work on a stream of its own, with CUDA's events. Throws CudaError.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "bench/results.h"
#include "bench/run/subject.h"
#include "harness/backends/gpu_driver.h"

namespace kvassay::bench {

using Graph = std::shared_ptr<CUgraphExec_st>;

class Stopwatch {
 public:
  Stopwatch();  // Throws Unsupported if there is no usable GPU.

  const harness::Gpu& gpu() const { return gpu_; }
  cudaStream_t stream() const { return stream_.get(); }

  // Captures `times` launches in a graph. Returns null if `launch` throws, as it does if it waits
  // for the device.
  Graph capture(const std::function<void()>& launch, int times = 1) const;
  // For a `launch` that is known to be capturable. Throws BackendFault if it is not.
  Graph capture_again(const std::function<void()>& launch, int times = 1) const;
  void replay(const Graph& graph) const;

  // `once` is a graph of a single `launch`.
  Clock warm_clock(const std::function<void()>& launch, const Graph& once) const;
  Clock flushed_clock(const Graph& once) const;

  Ceilings measure_ceilings() const;

 private:
  double microseconds(const Graph& graph) const;

  harness::Gpu gpu_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> start_;
  std::shared_ptr<CUevent_st> stop_;
  int64_t filler_bytes_ = 0;
  std::shared_ptr<std::byte> filler_;  // Reading this buffer evicts everything else from L2.
};

}  // namespace kvassay::bench
