#include "emulator/runtime/race_order.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>

#include "emulator/runtime/signals.h"

namespace kvassay::emulator::races {

uint32_t now = 1;
uint32_t launch_start = 1;
std::shared_ptr<BlockClock> block_clock = std::make_shared<BlockClock>();

namespace {

uint32_t overlap_start = 1;  // The start of the launch before, if this one overlaps it.
// By block, what it had published when it let the next launch start.
std::unordered_map<uint32_t, WarpTimes> published_by_this_launch;
std::unordered_map<uint32_t, WarpTimes> published_by_last_launch;

}  // namespace

bool restart_time_if_late() {
  if (now <= uint32_t{1} << 31) return false;
  now = 1;
  block_clock = std::make_shared<BlockClock>();
  return true;
}

void order_new_launch(bool overlaps) {
  forget_signals();
  published_by_last_launch = std::exchange(published_by_this_launch, {});
  const uint32_t last_start = std::exchange(launch_start, ++now);
  overlap_start = overlaps ? last_start : launch_start;
}

bool was_published_by_last_launch(const Access& earlier) {
  const auto found = published_by_last_launch.find(earlier.block);
  return found != published_by_last_launch.end() &&
         earlier.time < found->second[earlier.thread / kWarpSize];
}

void wait_for_last_launch() { block_clock->launches_ended = launch_start; }

void let_next_launch_start(int warp) {
  const BlockClock& block = *block_clock;
  WarpTimes published{};
  for (int other = 0; other < kMaxBlockWarps; ++other) {
    const uint32_t known =
        other == warp ? now : std::max(block.known[warp][other], block.block_sync);
    published[other] = std::min(known, block.fenced_on_device[other]);
  }
  published_by_this_launch.try_emplace(block.start, published);
}

void end_block() {
  if (block_clock->last_fence > block_clock->start)
    published_by_this_launch.try_emplace(block_clock->start, block_clock->fenced_on_device);
}

void begin_block() {
  if (block_clock.use_count() > 1) block_clock = std::make_shared<BlockClock>();
  block_clock->start = ++now;
  block_clock->launches_ended = overlap_start;
  block_clock->acquisitions.reset();
}

std::shared_ptr<BlockClock> running_block() { return block_clock; }
void resume_block(std::shared_ptr<BlockClock> clock) { block_clock = std::move(clock); }

void block_synced() { block_clock->block_sync = ++now; }

void publish(int warp, WarpTimes& barrier) {
  std::ranges::transform(barrier, block_clock->known[warp], barrier.begin(), std::ranges::max);
  barrier[warp] = ++now;
}

void learn(int warp, const WarpTimes& barrier) {
  WarpTimes& known = block_clock->known[warp];
  std::ranges::transform(known, barrier, known.begin(), std::ranges::max);
}

void fence(int warp, Scope scope) {
  BlockClock& block = *block_clock;
  const auto cover = [&](WarpTimes& fenced) {
    publish(warp, fenced);
    for (uint32_t& time : fenced) time = std::max(time, block.block_sync);
  };
  cover(block.fenced_in_block);
  if (scope == Scope::kDevice) cover(block.fenced_on_device);
  block.last_fence = now;
}

void acquire(uintptr_t word) { acquire_signal(word, *block_clock, watched_warp(), ++now); }

void release(uintptr_t word) {
  if (block_clock->last_fence > block_clock->start)
    release_signal(word, *block_clock, watched_warp(), now);
}

void warp_synced(int warp, unsigned lanes) {
  ++now;
  if (lanes == ~0U) {
    block_clock->known[warp][warp] = now;
    return;
  }
  // What any of the lanes has been ordered after, all of them now are.
  std::array<uint32_t, kWarpSize> joined{};
  auto* const threads = &block_clock->lane_sync[warp * kWarpSize];
  for (unsigned left = lanes; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    std::ranges::transform(joined, threads[lane], joined.begin(), std::ranges::max);
    joined[lane] = now;
  }
  for (unsigned left = lanes; left != 0; left &= left - 1) threads[std::countr_zero(left)] = joined;
}

}  // namespace kvassay::emulator::races
