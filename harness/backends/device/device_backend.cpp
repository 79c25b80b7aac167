// Compiled twice: against the emulator's headers and against CUDA's.
#include <exception>

#include "harness/backends/backend.h"
#include "harness/backends/budget_allocator.h"
#include "harness/backends/device/device_memory.h"
#include "harness/backends/device/launch_op.h"
#include "optimized/device_allocator.h"
#include "optimized/runtime.h"

namespace kvassay::harness {
namespace {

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
    return op_workspace_bytes(op, layout);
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
    if (!binding.call().conditions.graph || !op.can_capture(binding.call())) {
      return launch_op(op, binding, stream_, invocation);
    }
    std::exception_ptr failure;
    const CapturedGraph graph(stream_, [&] {
      try {
        launch_op(op, binding, stream_, invocation);
      } catch (...) {
        failure = std::current_exception();
      }
    });
    graph.replay();  // Even after a refusal: whatever was launched before it must get to show.
    if (failure) std::rethrow_exception(failure);
  }

  std::unique_ptr<DeviceMemory> memory_ = make_device_memory();
  cudaStream_t stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Backend> make_device_backend() { return std::make_unique<DeviceBackend>(); }

}  // namespace kvassay::harness
