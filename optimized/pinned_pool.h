#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace kvassay {

// Pinning takes far longer than filling the memory does, so blocks are kept for reuse.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  // Null if no more can be pinned. The block may outlive the pool.
  std::shared_ptr<void> take(int64_t bytes);

 private:
  void give_back(uint64_t bytes, std::shared_ptr<void> block);

  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<void>> spare_;  // One of each size, a power of two.
};

}  // namespace kvassay
