// Streams, events and graphs. Where one stream has to wait for another, the other's work is done at
// once, which a GPU may do too.
#include <algorithm>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "emulator/runtime/pending_work.h"
#include "emulator/runtime/state.h"

inline namespace kvassay_emulated_cuda {

struct EmulatedGraph {
  std::vector<std::function<void(cudaStream_t)>> nodes;  // Each puts itself on a stream.
};

struct EmulatedStream {
  void step() {
    queue.front()();
    queue.pop_front();
  }
  void drain() {
    while (!queue.empty()) step();
  }

  static inline unsigned long long last_id = 0;

  unsigned long long id = ++last_id;
  std::deque<std::function<void()>> queue;
  EmulatedGraph* capture = nullptr;
  bool capture_is_invalid = false;
  bool is_blocking = false;  // It and the default stream wait for each other.
};

struct EmulatedEvent {
  EmulatedStream* stream = nullptr;
  std::weak_ptr<int> marker = {};  // In the stream's queue until the work before it is done.
  bool is_captured = false;
};

}  // namespace kvassay_emulated_cuda

namespace kvassay::emulator {
namespace {

EmulatedStream default_stream;
std::vector<EmulatedStream*> streams{&default_stream};

bool works_at_once = false;

EmulatedStream& resolve(cudaStream_t stream) {
  constexpr uintptr_t kLastDefaultHandle = 2;  // Null, cudaStreamLegacy and cudaStreamPerThread.
  return reinterpret_cast<uintptr_t>(stream) > kLastDefaultHandle ? *stream : default_stream;
}

void finish_what_blocks(const EmulatedStream& waiting) {
  if (waiting.is_blocking) default_stream.drain();
  for (EmulatedStream* other : streams) {
    if (&waiting == &default_stream && other->is_blocking) other->drain();
  }
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  EmulatedStream& target = resolve(stream);
  if (target.capture != nullptr) {
    target.capture->nodes.emplace_back(
        [work = std::move(work)](cudaStream_t on) { enqueue(on, work); });
    return cudaSuccess;
  }
  finish_what_blocks(target);
  target.queue.push_back(std::move(work));
  if (works_at_once) target.drain();
  return cudaSuccess;
}

void do_work_at_once() { works_at_once = true; }

bool has_pending_work() {
  return std::ranges::any_of(streams, [](const auto* stream) { return !stream->queue.empty(); });
}

cudaError_t forbid_capture(const char* call) {
  cudaError_t result = cudaSuccess;
  for (EmulatedStream* stream : streams) {
    if (stream->capture == nullptr) continue;
    stream->capture_is_invalid = true;
    result = fail(cudaErrorStreamCaptureUnsupported, call);
  }
  return result;
}

}  // namespace kvassay::emulator

inline namespace kvassay_emulated_cuda {

namespace emulator = kvassay::emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  *stream = emulator::streams.emplace_back(new EmulatedStream);
  (*stream)->is_blocking = flags != cudaStreamNonBlocking;
  return cudaSuccess;
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  *id = emulator::resolve(stream).id;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  stream->drain();
  std::erase(emulator::streams, stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  EmulatedStream& target = emulator::resolve(stream);
  if (target.capture != nullptr)
    return emulator::forbid_capture("a captured stream was waited for");
  emulator::finish_what_blocks(target);
  target.drain();
  emulator::separate_launches();
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const cudaError_t error = emulator::forbid_capture("the device was waited for during a capture");
  if (error == cudaSuccess) std::ranges::for_each(emulator::streams, &EmulatedStream::drain);
  emulator::separate_launches();
  return error;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new EmulatedEvent;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  EmulatedStream& target = emulator::resolve(stream);
  if (target.capture == nullptr) {
    if (flags == cudaEventRecordExternal) {
      return emulator::fail(cudaErrorIllegalState, "an external record needs a capture");
    }
    const auto marker = std::make_shared<int>();
    *event = {&target, marker};
    emulator::enqueue(stream, [marker] { emulator::separate_launches(); });
  } else if (flags == cudaEventRecordExternal) {
    target.capture->nodes.emplace_back(
        [event](cudaStream_t on) { cudaEventRecordWithFlags(event, on, cudaEventRecordDefault); });
  } else {
    *event = {.is_captured = true};
  }
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->is_captured) {
    return emulator::fail(cudaErrorCapturedEvent, "the event was last recorded in a capture");
  }
  while (!event->marker.expired()) event->stream->step();
  return cudaSuccess;
}

// As in CUDA, work that is not done is no error for cudaGetLastError().
cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (event->is_captured) {
    return emulator::fail(cudaErrorCapturedEvent, "the event was last recorded in a capture");
  }
  return event->marker.expired() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const bool is_capturing = emulator::resolve(stream).capture != nullptr;
  *status = is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (&emulator::resolve(stream) == &emulator::default_stream) {
    return emulator::fail(cudaErrorStreamCaptureUnsupported, "the default stream cannot capture");
  }
  if (stream->capture != nullptr) {
    return emulator::fail(cudaErrorIllegalState, "the stream is capturing already");
  }
  stream->capture = new EmulatedGraph;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(emulator::resolve(stream).capture, nullptr);
  if (*graph == nullptr)
    return emulator::fail(cudaErrorIllegalState, "the stream is not capturing");
  if (!std::exchange(stream->capture_is_invalid, false)) return cudaSuccess;
  delete std::exchange(*graph, nullptr);
  return emulator::fail(cudaErrorStreamCaptureInvalidated, "an earlier call spoilt the capture");
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new EmulatedGraph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  if (nodes != nullptr)
    return emulator::fail(cudaErrorInvalidValue, "the emulator only counts nodes");
  *count = graph->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const auto& node : executable->nodes) node(stream);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}

}  // namespace kvassay_emulated_cuda
