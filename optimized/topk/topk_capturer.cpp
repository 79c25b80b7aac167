#include "optimized/topk/topk_capturer.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "core/arithmetic.h"
#include "optimized/cuda_resource.h"
#include "optimized/ops.h"
#include "optimized/runtime.h"
#include "optimized/topk/pinned_pool.h"

namespace kvassay {
namespace {

int64_t bytes_of(const Tensor& tensor) {
  return saturating_multiply(tensor.element_count(), element_bytes(tensor.dtype));
}

void check_sizes(const TopkCapturer::Sizes& sizes) {
  const auto require = [](const std::string& name, int64_t size, int64_t least) {
    if (size >= least) return;
    throw std::invalid_argument("TopkCapturer: " + name + " must be at least " +
                                std::to_string(least) + ", got " + std::to_string(size));
  };
  require("max_batch", sizes.max_batch, 1);
  require("slots", sizes.slots, 1);
  require("layers", sizes.layers, 1);
  require("k", sizes.k, 1);
  require("kd", sizes.kd, sizes.k);
}

void check_allocation(cudaError_t error, const std::string& name, const Tensor& tensor) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so the caller's next check must not see it.
  throw CudaError(error, "allocating " + std::to_string(bytes_of(tensor)) + " bytes for " + name);
}

}  // namespace

TopkCapturer::TopkCapturer(const Sizes& sizes, int device_index)
    : device_buffer_(Tensor::contiguous(nullptr, DType::kInt32,
                                        {sizes.max_batch, sizes.layers, sizes.kd},
                                        Device::cuda(device_index))),
      host_buffer_{Tensor::contiguous(nullptr, DType::kInt32, {sizes.slots, sizes.layers, sizes.k},
                                      Device::host()),
                   nullptr},
      results_(std::make_shared<PinnedPool>(device_buffer_.device)) {
  check_sizes(sizes);
  const CurrentDevice device(device_buffer_.device);
  check_allocation(cudaMallocHost(&host_buffer_.data, bytes_of(host_buffer_)), "host_buffer",
                   host_buffer_);
  host_buffer_.memory = own_cuda_resource(device_buffer_.device, host_buffer_.data, cudaFreeHost);
  check_allocation(cudaMalloc(&device_buffer_.data, bytes_of(device_buffer_)), "device_buffer",
                   device_buffer_);
  device_memory_ = own_cuda_resource(device_buffer_.device, device_buffer_.data, cudaFree);

  std::memset(host_buffer_.data, 0, bytes_of(host_buffer_));
  check_cuda(cudaMemsetAsync(device_buffer_.data, 0, bytes_of(device_buffer_)), "cudaMemsetAsync");
  check_cuda(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
}

void TopkCapturer::capture(int64_t layer_id, const Tensor& topk_indices, cudaStream_t stream) {
  topk_capture({device_buffer_, layer_id, topk_indices}, {.stream = stream});
}

void TopkCapturer::commit(const Tensor& out_cache_loc, cudaStream_t stream,
                          const std::optional<Tensor>& status) {
  topk_commit({device_buffer_, out_cache_loc, host_buffer(), status}, {.stream = stream});
  const CurrentDevice device(device_buffer_.device);
  const bool is_captured = is_capturing(stream);
  // An external record becomes a node of the graph, and so happens again at each launch.
  check_cuda(
      cudaEventRecordWithFlags(event_for_commit(stream, is_captured), stream,
                               is_captured ? cudaEventRecordExternal : cudaEventRecordDefault),
      "cudaEventRecordWithFlags");
}

// Commits may share an event only if they are ordered. Graphs from one stream need not be.
cudaEvent_t TopkCapturer::event_for_commit(cudaStream_t stream, bool is_captured) {
  unsigned long long id = 0;
  if (!is_captured) check_cuda(cudaStreamGetId(stream, &id), "cudaStreamGetId");
  const std::scoped_lock lock(mutex_);
  if (!is_captured && last_commits_.contains(id)) return last_commits_.at(id);
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  events_.push_back(own_cuda_resource(device_buffer_.device, event, cudaEventDestroy));
  if (!is_captured) last_commits_.emplace(id, event);
  return event;
}

void TopkCapturer::wait_for_commits() const {
  // Not under the lock, which would make the next commit wait too.
  std::unique_lock lock(mutex_);
  const std::vector<Event> events = events_;
  lock.unlock();
  const CurrentDevice device(device_buffer_.device);
  for (const Event& event : events)
    check_cuda(cudaEventSynchronize(event.get()), "cudaEventSynchronize");
}

HostTensor TopkCapturer::get(const Tensor& req_to_token, int64_t req_pool_idx, int64_t seqlen,
                             int64_t start_len, cudaStream_t stream) const {
  TopkGetArgs args{host_buffer(), req_to_token, req_pool_idx, seqlen, start_len, {}};
  args.topk = Tensor::contiguous(nullptr, DType::kInt32, topk_shape(args), Device::host());
  const int64_t cells = args.topk.element_count();
  std::shared_ptr<void> memory =
      cells >= kLeastGatheredCells ? results_->take(bytes_of(args.topk)) : nullptr;
  if (memory == nullptr)
    memory = std::make_shared_for_overwrite<int32_t[]>(std::max<int64_t>(cells, 1));
  args.topk.data = memory.get();
  wait_for_commits();
  topk_get(args, {.stream = stream});
  return {args.topk, memory};
}

}  // namespace kvassay
