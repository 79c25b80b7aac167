#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/ops/kv_offload.h"
#include "optimized/launch_options.h"

namespace kvassay {

// kv_offload() for many requests of one cache. It checks the layers only once, which is most of the
// host's work in a short copy. Their memory must outlive it. Any thread may use it.
class KvOffloader {
 public:
  // These are as in KvOffloadArgs.
  struct Request {
    Tensor kv_indices;
    Tensor page_indices;
    OffloadDirection direction = OffloadDirection::kToHost;
    std::optional<int64_t> token_count = {};
    std::optional<Tensor> status = {};
  };

  // Both throw what kv_offload() would throw for their arguments.
  KvOffloader(std::vector<KvLayer> layers, const Tensor& host_pages);
  LaunchInfo copy(const Request& request, const LaunchOptions& options = {}) const;

 private:
  struct Cache;

  std::shared_ptr<const Cache> cache_;
};

}  // namespace kvassay
