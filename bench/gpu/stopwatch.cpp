#include "bench/gpu/stopwatch.h"

#include <algorithm>

#include "bench/gpu/probes.h"
#include "bench/run/sampling.h"
#include "optimized/runtime.h"

namespace kvassay::bench {
namespace {

constexpr int kCallsInGraph = 10;
// In microseconds. A launch's overhead is negligible in a call this long.
constexpr double kLongCall = 5e3;

std::shared_ptr<CUevent_st> make_event() {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreate(&event), "cudaEventCreate");
  return {event, cudaEventDestroy};
}

}  // namespace

Stopwatch::Stopwatch() : start_(make_event()), stop_(make_event()) {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  stream_ = {stream, cudaStreamDestroy};
  int cache_bytes = 0;
  check_cuda(cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, 0),
             "cudaDeviceGetAttribute");
  filler_bytes_ = int64_t{4} * cache_bytes;
  filler_ = gpu_.allocate(filler_bytes_, /*on_host=*/false);
  launch_fill(filler_.get(), filler_bytes_, stream);
}

Graph Stopwatch::capture(const std::function<void()>& launch, int times) const {
  // Relaxed, since a framework may allocate.
  check_cuda(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed),
             "cudaStreamBeginCapture");
  bool has_launched = true;
  try {
    for (int i = 0; i < times; ++i) launch();
  } catch (const std::exception&) {
    has_launched = false;
  }
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream(), &graph) != cudaSuccess) {
    cudaGetLastError();
    return nullptr;
  }
  const std::shared_ptr<CUgraph_st> owner(graph, cudaGraphDestroy);
  if (!has_launched) return nullptr;
  cudaGraphExec_t executable = nullptr;
  check_cuda(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  return {executable, cudaGraphExecDestroy};
}

Graph Stopwatch::capture_again(const std::function<void()>& launch, int times) const {
  if (Graph graph = capture(launch, times)) return graph;
  throw harness::BackendFault("a call could be captured once, but not again");
}

void Stopwatch::replay(const Graph& graph) const {
  check_cuda(cudaGraphLaunch(graph.get(), stream()), "cudaGraphLaunch");
}

double Stopwatch::microseconds(const Graph& graph) const {
  check_cuda(cudaEventRecord(start_.get(), stream()), "cudaEventRecord");
  replay(graph);
  check_cuda(cudaEventRecord(stop_.get(), stream()), "cudaEventRecord");
  check_cuda(cudaEventSynchronize(stop_.get()), "the kernel");
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()),
             "cudaEventElapsedTime");
  return 1e3 * milliseconds;
}

Clock Stopwatch::warm_clock(const std::function<void()>& launch, const Graph& once) const {
  if (microseconds(once) > kLongCall) return {kWarm, [this, once] { return microseconds(once); }};
  const Graph many = capture_again(launch, kCallsInGraph);
  return {kWarm, [this, many] {
            // Keeps the GPU busy until the timed replay is queued, so that it never idles.
            replay(many);
            return microseconds(many) / kCallsInGraph;
          }};
}

Clock Stopwatch::flushed_clock(const Graph& once) const {
  return {kFlushed, [this, once] {
            launch_read(filler_.get(), filler_bytes_, stream());
            return microseconds(once);
          }};
}

Ceilings Stopwatch::measure_ceilings() const {
  const auto time = [&](const std::function<void()>& launch) {
    const Graph once = capture(launch);
    return std::ranges::min(sample("", warm_clock(launch, once)).samples);
  };
  constexpr int64_t kDeviceBytes = 1 << 30;
  constexpr int64_t kHostBytes = 64 << 20;
  constexpr int kMixes = 48'000;
  const auto device = gpu_.allocate(kDeviceBytes, /*on_host=*/false);
  const auto host = gpu_.allocate(kHostBytes, /*on_host=*/true);
  launch_fill(device.get(), kDeviceBytes, stream());
  auto* state = reinterpret_cast<uint64_t*>(device.get());
  return {.launch = time([&] { launch_nothing(stream()); }),
          .mix = time([&] { launch_mixes(state, kMixes, stream()); }) / kMixes,
          .device_bytes_a_microsecond =
              kDeviceBytes / time([&] { launch_read(device.get(), kDeviceBytes, stream()); }),
          .host_bytes_a_microsecond = kHostBytes / time([&] {
                                        gpu_.copy(host.get(), device.get(), kHostBytes, stream());
                                      })};
}

}  // namespace kvassay::bench
