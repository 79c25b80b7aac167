#include "emulator/ptx/machine/memory_barrier.h"

#include <algorithm>
#include <utility>

#include "emulator/ptx/machine/block.h"

namespace kvassay::emulator::ptx {

bool MemoryBarrier::arrive(int warp, int64_t count) {
  land_copies();
  if (count > pending_) return false;
  races::publish(warp, arrived_);
  pending_ -= count;
  end_phase_if_complete();
  return true;
}

void MemoryBarrier::expect_bytes(int64_t bytes) {
  if (bytes > 0) land_copies();
  bytes_ += bytes;
  end_phase_if_complete();
}

void MemoryBarrier::add_copy(int warp, BulkCopy copy) {
  races::publish(warp, arrived_);
  copies_.push_back(std::move(copy));
  ++block_->grid().stores;
}

void MemoryBarrier::add_copies(std::shared_ptr<AsyncCopies> copies, Mask lanes) {
  land_copies();  // That may end the phase before this one.
  copies->announced |= lanes;
  lanes_copies_.emplace_back(std::move(copies), lanes);
}

void MemoryBarrier::land_lanes_copies() {
  for (; ended_lanes_copies_ > 0; --ended_lanes_copies_, lanes_copies_.pop_front())
    block_->land(*lanes_copies_.front().first, lanes_copies_.front().second);
}

bool MemoryBarrier::has_ended(int warp, uint64_t parity) {
  if (phase_ % 2 == parity % 2) land_copies();
  if (phase_ % 2 == parity % 2) return false;
  land_lanes_copies();
  races::learn(warp, ended_);
  return true;
}

// If too few bytes were expected, the phase ends early, and the later copies stay undone.
void MemoryBarrier::land_copies() {
  for (; pending_ == 0 && !copies_.empty(); copies_.pop_front()) {
    for (const auto& [offset, data] : copies_.front().pieces) {
      std::ranges::copy(data, &block_->shared_memory[offset]);
      std::fill_n(&block_->shared_states[offset], data.size(), SharedByte::kWritten);
      bytes_ -= std::ssize(data);
    }
    end_phase_if_complete();
  }
}

void MemoryBarrier::end_phase_if_complete() {
  ++block_->grid().stores;
  if (pending_ != 0 || bytes_ != 0) return;
  ++phase_;
  ended_lanes_copies_ = lanes_copies_.size();
  pending_ = expected_;
  ended_ = arrived_;
}

}  // namespace kvassay::emulator::ptx
