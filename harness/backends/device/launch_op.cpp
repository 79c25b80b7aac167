#include "harness/backends/device/launch_op.h"

#include "harness/specs/schema.h"
#include "ops/all.h"
#include "optimized/ops.h"

namespace kvassay::harness {
namespace {

// Calls `use` with the descriptor of `op` as its template argument, and with its bound Args.
void with_args(const Op& op, const Binding& binding, const auto& use) {
  for_each_descriptor([&]<class Descriptor>() {
    if (op.name() != Descriptor::kName) return;
    use.template operator()<Descriptor>(bind_args<Descriptor>(binding));
  });
}

}  // namespace

int64_t op_workspace_bytes(const Op& op, const Layout& layout) {
  const std::string_view variant = layout.call().conditions.variant;
  int64_t bytes = 0;
  with_args(op, Binding(layout), [&]<class>(const auto& args) {
    if constexpr (requires { kvassay::workspace_bytes(args, variant); }) {
      bytes = kvassay::workspace_bytes(args, variant);
    }
  });
  return bytes;
}

void launch_op(const Op& op, const Binding& binding, cudaStream_t stream, Invocation& invocation) {
  LaunchOptions options{.stream = stream, .variant = binding.call().conditions.variant};
  if (binding.has_tensor(kWorkspace)) {
    const Tensor workspace = binding.tensor(kWorkspace);
    options.workspace = {workspace.data, workspace.shape[0]};
  }
  with_args(op, binding, [&]<class Descriptor>(const auto& args) {
    Descriptor::run_kernel(args, options, invocation);
  });
}

}  // namespace kvassay::harness
