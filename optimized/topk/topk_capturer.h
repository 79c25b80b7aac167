#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/tensor.h"
#include "optimized/launch_options.h"

namespace kvassay {

class PinnedPool;

// A host tensor with the memory behind it.
struct HostTensor : Tensor {
  std::shared_ptr<void> memory;
};

// Keeps each token's top-k indices, layer by layer, under its KV slot. A forward pass calls
// capture() for each layer and then commit(), all on one stream or in one graph. get() may come
// from any thread, and sees every commit that was launched before it. The capturer must outlive its
// graphs.
class TopkCapturer {
 public:
  struct Sizes {
    int64_t max_batch;  // Tokens in one forward pass.
    int64_t slots;
    int64_t layers;
    int64_t k;       // The indices that are kept.
    int64_t kd = k;  // The indices that capture() is given.
  };

  // Both buffers start at 0. Throws std::invalid_argument for a size below 1 or k above kd, and
  // CudaError if there is not the memory.
  explicit TopkCapturer(const Sizes& sizes, int device_index = 0);

  void capture(int64_t layer_id, const Tensor& topk_indices, cudaStream_t stream = nullptr);
  void commit(const Tensor& out_cache_loc, cudaStream_t stream = nullptr,
              const std::optional<Tensor>& status = std::nullopt);
  // `stream` is the one that last wrote req_to_token. A long result lies in pinned memory.
  HostTensor get(const Tensor& req_to_token, int64_t req_pool_idx, int64_t seqlen,
                 int64_t start_len = 0, cudaStream_t stream = nullptr) const;

  // Needed only before reading host_buffer() without get().
  void wait_for_commits() const;
  const Tensor& device_buffer() const { return device_buffer_; }
  const Tensor& host_buffer() const { return host_buffer_; }

 private:
  using Event = std::shared_ptr<std::remove_pointer_t<cudaEvent_t>>;

  cudaEvent_t event_for_commit(cudaStream_t stream, bool is_captured);

  Tensor device_buffer_;
  HostTensor host_buffer_;
  std::shared_ptr<void> device_memory_;  // Freed first, since cudaFree waits for the last commit.
  std::shared_ptr<PinnedPool> results_;
  mutable std::mutex mutex_;
  std::vector<Event> events_;
  std::map<unsigned long long, cudaEvent_t> last_commits_;  // By stream id: handles are reused.
};

}  // namespace kvassay
