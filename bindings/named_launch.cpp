#include "bindings/named_args.h"
#include "optimized/ops.h"

namespace kvassay::bindings {

void launch(const NamedCall& call, void* stream) {
  LaunchOptions options{.stream = static_cast<cudaStream_t>(stream)};
  if (const NamedArgument* argument = find(call, harness::kWorkspace)) {
    const auto* tensor = std::get_if<Tensor>(&argument->value);
    if (tensor == nullptr || tensor->dtype != DType::kUint8 || !tensor->is_contiguous() ||
        tensor->device.kind != Device::Kind::kCuda) {
      throw WrongCall("the workspace must be a contiguous uint8 tensor on the GPU");
    }
    options.workspace = {tensor->data, tensor->element_count()};
  }
  NoAllocator allocator;
  harness::Invocation invocation{allocator};
  with_args(call, false, [&]<class Descriptor>(const auto& args) {
    Descriptor::run_kernel(args, options, invocation);
  });
}

int64_t workspace_bytes(const NamedCall& call) {
  int64_t bytes = 0;
  harness::for_each_descriptor([&]<class Descriptor>() {
    if constexpr (requires(Descriptor::Args args) { kvassay::workspace_bytes(args); }) {
      if (call.op == Descriptor::kName)
        bytes = kvassay::workspace_bytes(args_of<Descriptor>(call, false));
    }
  });
  return bytes;
}

}  // namespace kvassay::bindings
