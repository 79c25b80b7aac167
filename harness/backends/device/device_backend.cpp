// Compiled against the emulator's headers, and against CUDA's for a GPU and for the PTX machine.
#include <algorithm>
#include <array>
#include <exception>
#include <map>

#include "harness/backends/backend.h"
#include "harness/backends/budget_allocator.h"
#include "harness/backends/device/captured_graph.h"
#include "harness/backends/device/launch_op.h"
#include "harness/backends/device_memory.h"
#include "harness/backends/gpu_driver.h"
#include "harness/backends/kernel_call.h"
#include "harness/specs/backend_abilities.h"
#include "optimized/device_allocator.h"
#include "optimized/runtime.h"

namespace kvassay::harness {
namespace {

std::unique_ptr<DeviceMemory> make_device_memory() {
#ifdef KVASSAY_EMULATOR
  return make_emulator_memory();
#elif defined(KVASSAY_ON_PTX_MACHINE)
  return make_ptx_memory(kPtxBackend);
#else
  std::unique_ptr<DeviceMemory> memory = make_gpu_memory();
  if (memory->compute_capability() < 80)
    throw NoGpu("the kernels need sm_80 or later, and this is " + memory->device());
  // The runtime may need a newer driver than the one that has answered.
  if (const cudaError_t error = cudaFree(nullptr); error != cudaSuccess)
    throw Unsupported(std::string("the CUDA runtime cannot use the GPU: ") +
                      cudaGetErrorString(error));
  return memory;
#endif
}

class DeviceBackend : public Backend {
 public:
  DeviceBackend() {
    for (cudaStream_t& stream : streams_)
      check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  ~DeviceBackend() override { std::ranges::for_each(streams_, cudaStreamDestroy); }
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
    stream_ = streams_.at(image.layout().call().conditions.stream);
    const Binding binding = memory_->upload(image, stream_);
    const KernelCall running(image.layout());  // The download waits for the kernel.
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
    result.races = memory_->take_races();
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
    const uint64_t id = binding.call().conditions.graph_id;
    if (const auto kept = graphs_.find(id);
        kept != graphs_.end() && kept->second.bases == binding.bases()) {
      invocation.variant = kept->second.variant;
      return kept->second.graph->replay(stream_);
    }

    std::exception_ptr failure;
    auto graph = std::make_unique<CapturedGraph>(stream_, [&] {
      try {
        launch_op(op, binding, stream_, invocation);
      } catch (...) {
        failure = std::current_exception();
      }
    });
    graph->replay(
        stream_);  // Even after a refusal: whatever was launched before it must get to show.
    if (failure) std::rethrow_exception(failure);
    if (id == 0) return;
    constexpr size_t kMostGraphs = 32;
    if (graphs_.size() == kMostGraphs) graphs_.erase(graphs_.begin());
    graphs_[id] = {std::move(graph), binding.bases(), invocation.variant};
  }

  struct KeptGraph {
    std::unique_ptr<CapturedGraph> graph;
    std::vector<std::byte*> bases;
    std::string_view variant;
  };

  std::unique_ptr<DeviceMemory> memory_ = make_device_memory();
  std::array<cudaStream_t, Conditions::kStreams> streams_{};
  cudaStream_t stream_ = nullptr;  // The current call's.
  std::map<uint64_t, KeptGraph> graphs_;
};

}  // namespace

std::unique_ptr<Backend> make_device_backend() { return std::make_unique<DeviceBackend>(); }

}  // namespace kvassay::harness
