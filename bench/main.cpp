// Times the kernels on a GPU. docs/performance.md gives the method.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <memory>
#include <optional>

#include "bench/workloads.h"
#include "harness/backends/device/launch_op.h"
#include "harness/backends/device_memory.h"
#include "harness/judging/run_case.h"
#include "optimized/device_allocator.h"
#include "optimized/runtime.h"

namespace kvassay::bench {
namespace {

constexpr int kCallsInGraph = 10;
constexpr int kWarmUpReplays = 3;
constexpr int kTimedReplays = 15;

// A case on the device, with its calls captured.
class TimedCall {
 public:
  TimedCall(harness::Case call, cudaStream_t stream)
      : call_(std::move(call)),
        stream_(stream),
        layout_(op_of(call_), call_, harness::Packing::kExact) {
    layout_.add_workspace(op_workspace_bytes(op_of(call_), layout_));
    const harness::Image image(layout_);
    const harness::Binding binding = memory_->upload(image, stream);
    check_cuda(cudaStreamSynchronize(stream), "the upload");
    DeviceAllocator allocator;
    harness::Invocation invocation{allocator};
    graph_ = std::make_unique<harness::CapturedGraph>(stream, [&] {
      for (int i = 0; i < kCallsInGraph; ++i) launch_op(op_of(call_), binding, stream, invocation);
    });
    variant_ = invocation.variant;
    check_cuda(cudaEventCreate(&start_), "cudaEventCreate");
    check_cuda(cudaEventCreate(&stop_), "cudaEventCreate");
    for (int i = 0; i < kWarmUpReplays; ++i) graph_->replay(stream_);
  }
  ~TimedCall() {
    cudaEventDestroy(start_);
    cudaEventDestroy(stop_);
  }
  TimedCall(const TimedCall&) = delete;
  TimedCall& operator=(const TimedCall&) = delete;

  const std::string& variant() const { return variant_; }

  double seconds_a_call() const {
    check_cuda(cudaEventRecord(start_, stream_), "cudaEventRecord");
    graph_->replay(stream_);
    check_cuda(cudaEventRecord(stop_, stream_), "cudaEventRecord");
    check_cuda(cudaEventSynchronize(stop_), "the kernel");
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start_, stop_), "cudaEventElapsedTime");
    return milliseconds / 1e3 / kCallsInGraph;
  }

 private:
  harness::Case call_;
  cudaStream_t stream_;
  harness::Layout layout_;
  std::unique_ptr<harness::DeviceMemory> memory_ = harness::make_gpu_memory();
  std::unique_ptr<harness::CapturedGraph> graph_;
  std::string variant_;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
};

// Holds one workload at a time, since some take gigabytes. Only what has passed is timed.
class Bench {
 public:
  Bench() {
    check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }

  void measure(const Workload& workload, benchmark::State& state) {
    if (workload.name != loaded_name_) load(workload);
    for ([[maybe_unused]] const auto iteration : state) {
      state.SetIterationTime(loaded_->seconds_a_call());
    }
    state.SetLabel(loaded_->variant());
  }

 private:
  void load(const Workload& workload) {
    loaded_.reset();
    harness::Case call = workload.build();
    const harness::Verdict verdict = run_case(call, *harness::make_device_backend());
    if (verdict.status != harness::Verdict::Status::kPassed) {
      throw std::runtime_error(fmt::format("{} did not pass: {}\n{}", workload.name,
                                           verdict.fault.what, verdict.fault.details));
    }
    loaded_ = std::make_unique<TimedCall>(std::move(call), stream_);
    loaded_name_ = workload.name;
  }

  cudaStream_t stream_ = nullptr;
  std::string loaded_name_;
  std::unique_ptr<TimedCall> loaded_;
};

size_t run_benchmarks() {
  benchmark::AddCustomContext("device", harness::make_gpu_memory()->device());
  Bench bench;
  for (const Workload& workload : all_workloads()) {
    const auto measure = [&bench, workload](benchmark::State& state) {
      bench.measure(workload, state);
    };
    benchmark::RegisterBenchmark(workload.name.c_str(), measure)
        ->UseManualTime()
        ->Iterations(1)
        ->Repetitions(kTimedReplays)
        ->DisplayAggregatesOnly()
        ->Unit(benchmark::kMicrosecond);
  }
  return benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kvassay::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    return kvassay::bench::run_benchmarks() > 0 ? 0 : 2;
  } catch (const kvassay::harness::Unsupported& reason) {
    std::fprintf(stderr, "kvassay-bench: %s\n", reason.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kvassay-bench: %s\n", error.what());
    return 1;
  }
}
