#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "core/tensor.h"

namespace kvassay {

// Pinning takes far longer than filling the memory does, and freeing it waits for the device. So
// blocks are kept for reuse, up to a limit.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  explicit PinnedPool(Device device) : device_(device) {}

  // Null if no more can be pinned. The block may outlive the pool.
  std::shared_ptr<void> take(int64_t bytes);

 private:
  void give_back(uint64_t bytes, std::shared_ptr<void> block);

  Device device_;
  std::mutex mutex_;
  std::multimap<uint64_t, std::shared_ptr<void>> spare_;  // By size, a power of two.
  uint64_t pinned_bytes_ = 0;                             // Spare or lent.
};

}  // namespace kvassay
