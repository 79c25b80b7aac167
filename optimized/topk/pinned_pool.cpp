#include "optimized/topk/pinned_pool.h"

#include <bit>

#include "optimized/cuda_resource.h"

namespace kvassay {

std::shared_ptr<void> PinnedPool::take(int64_t bytes) {
  const uint64_t size = std::bit_ceil(static_cast<uint64_t>(bytes));
  constexpr uint64_t kMostBytes = 1 << 30;
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<void> block;
  if (auto spare = spare_.extract(size)) {
    block = std::move(spare.mapped());
  } else {
    if (pinned_bytes_ + size > kMostBytes) return nullptr;
    const CurrentDevice current(device_);
    void* memory = nullptr;
    if (cudaMallocHost(&memory, size) != cudaSuccess) {
      cudaGetLastError();
      return nullptr;
    }
    block = own_cuda_resource(device_, memory, cudaFreeHost);
    pinned_bytes_ += size;
  }
  return {block.get(), [owner = weak_from_this(), size, block](void* /*memory*/) {
            if (const auto pool = owner.lock()) pool->give_back(size, block);
          }};
}

void PinnedPool::give_back(uint64_t bytes, std::shared_ptr<void> block) {
  const std::scoped_lock lock(mutex_);
  spare_.emplace(bytes, std::move(block));
}

}  // namespace kvassay
