#include "bench/gpu/gpu_subject.h"

#include <fmt/format.h>

#include <utility>

#include "bench/gpu/resident.h"
#include "harness/backends/device/launch_op.h"
#include "harness/specs/work.h"
#include "optimized/device_allocator.h"
#include "optimized/runtime.h"
#include "optimized/topk/host_threads.h"

namespace kvassay::bench {
namespace {

using harness::Binding;
using harness::Image;
using harness::Layout;

class KernelSubject : public GpuSubject {
 public:
  std::string_view name() const override { return kOurs; }
  int64_t workspace_bytes(const harness::Op& op, const Layout& layout) const override {
    return op_workspace_bytes(op, layout);
  }

 private:
  Launch bind(const harness::Op& op, const Binding& binding, cudaStream_t stream) override {
    return [&op, &binding, stream](bool /*is_checked*/) {
      DeviceAllocator allocator;
      harness::Invocation invocation{allocator};
      launch_op(op, binding, stream, invocation);
      return invocation.variant;
    };
  }
};

// Converts a CUDA error, so that the harness reports it as the subject's fault.
auto as_backend(const auto& work) {
  try {
    return work();
  } catch (const CudaError& error) {
    throw harness::BackendFault(error.what());
  }
}

}  // namespace

struct GpuSubject::Call {
  Resident memory;
  Launch launch = {};
  Graph graph = {};  // Null if the call cannot be captured.
  // A declared op may add to a tensor in place, or give its results in any order.
  bool repeats_its_outputs = true;
};

harness::Result GpuSubject::run(const harness::Op& op, const Image& image) {
  return as_backend([&] {
    call_.reset();
    try {
      stopwatch_.gpu().wait_for_all_streams();
    } catch (const harness::BackendFault&) {
      throw harness::Unsupported("an earlier fault has spoiled the GPU's context");
    }
    call_ = std::make_shared<Call>(Call{Resident(image, stopwatch_)});
    Call& call = *call_;
    call.repeats_its_outputs = op.declaration().empty();
    call.memory.upload();
    call.launch = bind(op, call.memory.binding(), stopwatch_.stream());
    const harness::Result result{.variant = std::string(call.launch(true))};  // It may compile.
    // A result for the host is of use only once the host has waited for it, so such a call is timed
    // only by the wall clock.
    const bool is_for_host = op.work(image.layout().call()).host_bytes > 0;
    if (op.can_capture(image.layout().call()) && !is_for_host)
      call.graph = stopwatch_.capture([&] { call.launch(true); });
    // Check the graph's results, since the graph is what gets timed. Uploading again undoes any
    // work that escaped the capture.
    if (call.graph != nullptr) {
      call.memory.upload();
      stopwatch_.replay(call.graph);
    }
    call.memory.download();
    return result;
  });
}

std::vector<Clock> GpuSubject::take_clocks() {
  const std::shared_ptr<Call> call = std::exchange(call_, nullptr);
  const auto call_and_wait = [this, call] {
    call->launch(false);
    stopwatch_.gpu().wait_for_all_streams();
  };
  std::vector<Clock> clocks;
  if (call->graph != nullptr) {
    const auto launch = [&] { call->launch(false); };
    const Graph once = stopwatch_.capture_again(launch);
    clocks = as_backend([&] {
      return std::vector{stopwatch_.warm_clock(launch, once), stopwatch_.flushed_clock(once)};
    });
    as_backend(clocks.front().microseconds);
    if (call->repeats_its_outputs) call->memory.require_same_outputs();
  }
  clocks.push_back({kWall, [call_and_wait] { return wall_microseconds(call_and_wait); }});
  for (Clock& clock : clocks)
    clock.microseconds = [call, read = clock.microseconds] { return as_backend(read); };
  return clocks;
}

std::unique_ptr<GpuSubject> make_kernel_subject() { return std::make_unique<KernelSubject>(); }

void describe_gpu(Results& results) {
  const Stopwatch stopwatch;
  const auto version = [](int number) {
    return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
  };
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  results.gpu = stopwatch.gpu().name();
  results.threads = host_thread_count();
  results.versions["CUDA"] = version(CUDART_VERSION);
  results.versions["driver for CUDA"] = version(driver);
  results.ceilings = stopwatch.measure_ceilings();
}

}  // namespace kvassay::bench
