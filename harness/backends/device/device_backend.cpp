// Compiled twice: against the emulator's headers and against CUDA's.
#include <exception>
#include <functional>

#include "harness/backends/backend.h"
#include "harness/backends/budget_allocator.h"
#include "harness/backends/device/device_memory.h"
#include "harness/fields.h"
#include "harness/ops/all.h"
#include "optimized/ops.h"
#include "optimized/runtime.h"

namespace kvassay::harness {
namespace {

// Calls `use` with the descriptor of `op` as its template argument, and with its bound Args.
void with_args(const Op& op, const Binding& binding, const auto& use) {
  for_each_descriptor([&]<class Descriptor>() {
    if (op.name() != Descriptor::kName) return;
    use.template operator()<Descriptor>(bind_args<Descriptor>(binding));
  });
}

void launch_from_graph(cudaStream_t stream, const std::function<void()>& launch) {
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "cudaStreamBeginCapture");
  std::exception_ptr failure;
  try {
    launch();
  } catch (...) {
    failure = std::current_exception();
  }
  // Even after a refusal: whatever was launched before it must get to show.
  cudaGraph_t graph = nullptr;
  check_cuda(cudaStreamEndCapture(stream, &graph), "cudaStreamEndCapture");
  cudaGraphExec_t executable = nullptr;
  check_cuda(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  check_cuda(cudaGraphLaunch(executable, stream), "cudaGraphLaunch");
  check_cuda(cudaGraphExecDestroy(executable), "cudaGraphExecDestroy");
  check_cuda(cudaGraphDestroy(graph), "cudaGraphDestroy");
  if (failure) std::rethrow_exception(failure);
}

class DeviceBackend : public Backend {
 public:
  DeviceBackend() {
    check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  ~DeviceBackend() override { cudaStreamDestroy(stream_); }
  DeviceBackend(const DeviceBackend&) = delete;
  DeviceBackend& operator=(const DeviceBackend&) = delete;

  std::string_view name() const override { return memory_->backend_name(); }
  std::string device() const override { return memory_->device(); }

  int64_t workspace_bytes(const Op& op, const Layout& layout) const override {
    const std::string_view variant = layout.call().conditions.variant;
    int64_t bytes = 0;
    with_args(op, Binding(layout), [&]<class>(const auto& args) {
      if constexpr (requires { kvassay::workspace_bytes(args, variant); }) {
        bytes = kvassay::workspace_bytes(args, variant);
      }
    });
    return bytes;
  }

  Result run(const Op& op, const Image& image) override {
    try {
      return run_unguarded(op, image);
    } catch (const UnsupportedVariant& error) {
      throw Unsupported(error.what());
    } catch (const CudaError& error) {
      throw BackendFault(error.what());
    }
  }

 private:
  Result run_unguarded(const Op& op, const Image& image) {
    DeviceAllocator device;
    BudgetAllocator allocator(device, image.layout().call().conditions.memory_budget);
    Invocation invocation{allocator};
    Result result;
    const Binding binding = memory_->upload(image, stream_);
    try {
      launch(op, binding, invocation);
    } catch (const Error& error) {
      result.refusal = error;
    } catch (...) {
      memory_->download(image, stream_);
      throw;
    }
    memory_->download(image, stream_);
    check_cuda(cudaGetLastError(), "the launch");
    result.variant = invocation.variant;
    result.returned =
        allocator.collect(invocation.returned, [](void* to, const void* from, size_t bytes) {
          check_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "cudaMemcpy");
        });
    return result;
  }

  void launch(const Op& op, const Binding& binding, Invocation& invocation) {
    const Conditions& conditions = binding.call().conditions;
    LaunchOptions options{.stream = stream_, .variant = conditions.variant};
    if (binding.has_tensor(kWorkspace)) {
      const Tensor workspace = binding.tensor(kWorkspace);
      options.workspace = {workspace.data, workspace.shape[0]};
    }
    with_args(op, binding, [&]<class Descriptor>(const auto& args) {
      const auto run_kernel = [&] { Descriptor::run_kernel(args, options, invocation); };
      // An op that allocates cannot be captured.
      conditions.graph&& op.returned().empty() ? launch_from_graph(stream_, run_kernel)
                                               : run_kernel();
    });
  }

  std::unique_ptr<DeviceMemory> memory_ = make_device_memory();
  cudaStream_t stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Backend> make_device_backend() { return std::make_unique<DeviceBackend>(); }

}  // namespace kvassay::harness
