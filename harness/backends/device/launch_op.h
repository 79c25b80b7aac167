// Calls the kernels of any op. Compiled twice: against the emulator's headers and against CUDA's.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "harness/backends/invocation.h"
#include "harness/memory/binding.h"
#include "harness/op.h"

namespace kvassay::harness {

int64_t op_workspace_bytes(const Op& op, const Layout& layout);
void launch_op(const Op& op, const Binding& binding, cudaStream_t stream, Invocation& invocation);

// The work that a function puts on a stream, as a CUDA graph.
class CapturedGraph {
 public:
  // `launch` must not throw.
  CapturedGraph(cudaStream_t stream, const std::function<void()>& launch);
  ~CapturedGraph() { cudaGraphExecDestroy(executable_); }
  CapturedGraph(const CapturedGraph&) = delete;
  CapturedGraph& operator=(const CapturedGraph&) = delete;

  void replay(cudaStream_t stream) const;

 private:
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace kvassay::harness
