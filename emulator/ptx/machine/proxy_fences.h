// Bulk stores and wgmma reach shared memory by another path than threads do. They see a thread's
// store only after a `fence.proxy.async`. Any such fence in the block counts here, since kernels
// put it on either side of their barrier.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace kvassay::emulator::ptx {

class ProxyFences {
 public:
  // It follows the stores to this many bytes, which is none for most kernels.
  void watch(size_t bytes) {
    stores_.resize((bytes + kUnitBytes - 1) / kUnitBytes);
    fence();
  }
  void fence() { ++period_; }

  void note_store(size_t offset, uint32_t pc) {
    if (!stores_.empty()) stores_[offset / kUnitBytes] = {period_, pc};
  }
  // What a copy brings needs no fence. Triton has none after `cp.async` either.
  void note_copy(size_t offset) {
    if (!stores_.empty()) stores_[offset / kUnitBytes] = {};
  }

  // The instruction that has stored to these 16 bytes since the last fence, if any has.
  std::optional<uint32_t> unfenced_store_at(size_t offset) const {
    const Store& store = stores_[offset / kUnitBytes];
    return store.period == period_ ? std::optional(store.pc) : std::nullopt;
  }

 private:
  static constexpr size_t kUnitBytes = 16;

  struct Store {
    uint64_t period = 0;
    uint32_t pc = 0;
  };

  uint64_t period_ = 0;
  std::vector<Store> stores_;
};

}  // namespace kvassay::emulator::ptx
