// An mbarrier. A phase ends when enough threads have arrived and all expected bytes have come.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "emulator/ptx/machine/registers.h"
#include "emulator/runtime/block_clock.h"

namespace kvassay::emulator::ptx {

class Block;
struct AsyncCopies;

// What the copy engine has read for shared memory, in pieces of 16 bytes.
struct BulkCopy {
  struct Piece {
    uint32_t offset;
    std::array<std::byte, 16> data = {};
  };

  std::vector<Piece> pieces;
};

class MemoryBarrier {
 public:
  static constexpr int64_t kMostCount = (1 << 20) - 1;

  MemoryBarrier(Block& block, int64_t arrivals)
      : block_(&block), expected_(arrivals), pending_(arrivals) {}

  uint64_t phase() const { return phase_; }
  // Gives false if that is more arrivals than the phase has left.
  bool arrive(int warp, int64_t count);
  void expect_more_arrivals(int64_t count) { pending_ += count; }  // In this phase.
  void drop(int64_t count) { expected_ -= count; }                 // From the later phases.
  void expect_bytes(int64_t bytes);
  // Its data comes as late as it can: when all threads have arrived, and one waits for it.
  void add_copy(int warp, BulkCopy copy);
  // These lanes' copies by cp.async have their data once a thread has seen this phase end.
  void add_copies(std::shared_ptr<AsyncCopies> copies, Mask lanes);
  // Whether the last phase of this parity has ended. The warp is then ordered after its arrivals.
  bool has_ended(int warp, uint64_t parity);

 private:
  void land_copies();
  void land_lanes_copies();
  void end_phase_if_complete();

  Block* block_;
  int64_t expected_;
  int64_t pending_;
  int64_t bytes_ = 0;
  uint64_t phase_ = 0;
  std::deque<BulkCopy> copies_;
  std::deque<std::pair<std::shared_ptr<AsyncCopies>, Mask>> lanes_copies_;
  size_t ended_lanes_copies_ = 0;  // So many of the first belong to phases that have ended.
  races::WarpTimes arrived_ = {};
  races::WarpTimes ended_ = {};
};

}  // namespace kvassay::emulator::ptx
