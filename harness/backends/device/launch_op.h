// Calls the kernels of any op. Compiled twice: against the emulator's headers and against CUDA's.
#pragma once

#include <cuda_runtime_api.h>

#include "harness/memory/binding.h"
#include "harness/specs/invocation.h"
#include "harness/specs/op.h"

namespace kvassay::harness {

int64_t op_workspace_bytes(const Op& op, const Layout& layout);
void launch_op(const Op& op, const Binding& binding, cudaStream_t stream, Invocation& invocation);

}  // namespace kvassay::harness
