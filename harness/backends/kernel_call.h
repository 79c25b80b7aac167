// Tells the process that watches a worker when a kernel is running. Only that time can be a hang:
// the rest of a case is spent in the reference and the harness.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace kvassay::harness {

class Layout;
struct Case;

// Lies in memory that both processes share, and starts as zeros.
struct KernelActivity {
  // Goes up when a call starts and when it ends, so it is odd while a kernel is running.
  std::atomic<int64_t> step;
  std::atomic<int64_t> reference_runs;    // How many runs of a user's reference have begun.
  std::atomic<double> compile_time;       // The seconds that the latest call may spend compiling.
  std::atomic<int64_t> most_dense_bytes;  // The tensors of the largest call so far.
  std::atomic<int64_t> sparse_bytes;      // What the latest call's sparse tensors span.
  std::atomic<bool> waits_for_gpu;        // So a slow call is not compiling.
  // The call that a user's reference is working on, in words. A crash meanwhile is not the
  // kernel's.
  std::array<char, 1024> reference_call;
};

// `activity` must live as long as the process.
void publish_kernel_activity(KernelActivity* activity);

// A backend holds one of these from when it calls a kernel until the kernel has finished.
class KernelCall {
 public:
  // With `backs_sparse_tensors`, the host may have to hold all that they span.
  explicit KernelCall(const Layout& layout, double compile_time = 0,
                      bool backs_sparse_tensors = true);
  ~KernelCall();
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;
};

// A backend holds one of these while it waits for the GPU to finish a kernel.
class GpuWait {
 public:
  GpuWait();
  ~GpuWait();
  GpuWait(const GpuWait&) = delete;
  GpuWait& operator=(const GpuWait&) = delete;
};

// A plug-in holds one of these while a user's reference or judge runs.
class ReferenceCall {
 public:
  explicit ReferenceCall(const Case& call);
  ~ReferenceCall();
  ReferenceCall(const ReferenceCall&) = delete;
  ReferenceCall& operator=(const ReferenceCall&) = delete;
};

}  // namespace kvassay::harness
