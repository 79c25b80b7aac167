#include "bindings/named_launch.h"

#include "bindings/launchers.h"

namespace kvassay::bindings {

void launch(const NamedCall& call, void* stream) {
  LaunchOptions options{.stream = static_cast<cudaStream_t>(stream)};
  if (const NamedArgument* argument = call.find(kWorkspace)) {
    const auto* tensor = std::get_if<Tensor>(&argument->value);
    if (tensor == nullptr || tensor->dtype != DType::kUint8 || !tensor->is_contiguous() ||
        tensor->device.kind != Device::Kind::kCuda) {
      throw WrongCall("the workspace must be a contiguous uint8 tensor on the GPU");
    }
    options.workspace = {tensor->data, tensor->element_count()};
  }
  NoAllocator allocator;
  launcher_of(call.op).launch(call, options, allocator);
}

int64_t workspace_bytes(const NamedCall& call) {
  return launcher_of(call.op).workspace_bytes(call, {});
}

}  // namespace kvassay::bindings
