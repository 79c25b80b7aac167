#include "harness/backends/device/launch_op.h"

#include <utility>

#include "bindings/launchers.h"
#include "harness/memory/bound_call.h"

namespace kvassay::harness {

int64_t op_workspace_bytes(const Op& op, const Layout& layout) {
  return bindings::launcher_of(op.name()).workspace_bytes(
      BoundCall(Binding(layout), BoundCall::Reader::kKernel).named(),
      layout.call().conditions.variant);
}

void launch_op(const Op& op, const Binding& binding, cudaStream_t stream, Invocation& invocation) {
  LaunchOptions options{.stream = stream, .variant = binding.call().conditions.variant};
  if (binding.has_tensor(kWorkspace)) {
    const Tensor workspace = binding.tensor(kWorkspace);
    options.workspace = {workspace.data, workspace.shape[0]};
  }
  bindings::Launched launched = bindings::launcher_of(op.name()).launch(
      BoundCall(binding, BoundCall::Reader::kKernel).named(), options, invocation.allocator);
  invocation.variant = launched.variant;
  invocation.returned = std::move(launched.returned);
}

}  // namespace kvassay::harness
