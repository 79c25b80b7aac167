#include "emulator/ptx/machine/block.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "emulator/runtime/fault.h"
#include "emulator/runtime/races.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {

ThreadPlace Block::place_of(int thread) const {
  const dim3 size = grid_->config.blockDim;
  const auto index = static_cast<unsigned>(thread);
  return {{index % size.x, index / size.x % size.y, index / size.x / size.y},
          index_,
          size,
          grid_->config.gridDim,
          thread,
          grid_->config.dynamicSmemBytes,
          grid_->grid_barrier};
}

void Block::start(RunningGrid& grid, uint3 index) {
  const dim3 size = grid.config.blockDim;
  grid_ = &grid;
  number_ = ++grid.started_blocks;
  unfenced_addresses_.clear();
  index_ = index;
  threads_ = static_cast<int>(size.x * size.y * size.z);
  clock_.reset();
  barriers_ = {};
  memory_barriers.clear();

  const Extent dynamic{kernel().dynamic_shared_offset, grid.config.dynamicSmemBytes};
  shared_memory.assign(dynamic.offset + dynamic.bytes, grid.junk);
  shared_states.assign(shared_memory.size(), SharedByte::kOutside);
  const auto open = [&](Extent extent) {
    std::fill_n(shared_states.data() + extent.offset, extent.bytes, SharedByte::kUnwritten);
  };
  std::ranges::for_each(kernel().shared_variables, open);
  open(dynamic);
  proxy_fences.watch(kernel().reads_by_proxy ? shared_memory.size() : 0);

  const int warps = (threads_ + kWarpSize - 1) / kWarpSize;
  while (std::ssize(warps_) < warps) warps_.emplace_back(*this, static_cast<int>(warps_.size()));
  const bool is_loaded = std::exchange(loaded_run_, grid.number) == grid.number;
  for (int warp = 0; warp < warps; ++warp) {
    if (!is_loaded) warps_[warp].load_kernel();
    warps_[warp].start();
  }
  runnable_ = live_ = kAllLanes >> (kWarpSize - warps);
}

bool Block::run(bool insists) {
  if (clock_) races::resume_block(std::exchange(clock_, nullptr));
  while (runnable_ != 0 || wake_polling_warps(std::exchange(insists, false))) {
    // A warp that runs far ahead shows a missing barrier, and short turns show other orders.
    constexpr std::array kBranchesOfATurn{2, 30, 2000, 2000};
    const int warp = schedule().pick_bit(runnable_);
    if (!warps_[warp].run(kBranchesOfATurn.at(schedule().next() % kBranchesOfATurn.size())))
      runnable_ &= ~(Mask{1} << warp);
  }
  if (live_ == 0) {
    races::end_block();
    return true;
  }
  bool is_polling = false;
  for_each_lane(live_, [&](int warp) { is_polling |= warps_[warp].is_polling(); });
  if (!is_polling) report_deadlock();
  clock_ = races::running_block();
  return false;
}

bool Block::wake_polling_warps(bool insists) {
  for_each_lane(live_, [&](int index) {
    Warp& warp = warps_[index];
    if ((insists || !warp.has_seen_all_stores()) && warp.wake_polling_paths())
      runnable_ |= Mask{1} << index;
  });
  return runnable_ != 0;
}

void Block::arrive(Warp& warp, const Arrival& arrival) {
  if (arrival.number >= kNamedBarriers || arrival.threads % kWarpSize != 0 || arrival.threads < 0) {
    warp.fault(std::countr_zero(warp.live()), "an invalid barrier",
               fmt::format("it is number {}, for {} threads; there are 16, each for whole warps",
                           arrival.number, arrival.threads));
  }
  using enum BarrierUse::Among;
  Barrier& barrier = barriers_.at(arrival.among == kNamed ? arrival.number
                                  : arrival.among == kCluster
                                      ? kNamedBarriers
                                      : kNamedBarriers + 1 + warp.index() / kWarpgroupWarps);
  barrier.expected_threads =
      arrival.among == kWarpgroup ? kWarpgroupWarps * kWarpSize : arrival.threads;
  barrier.arrived |= Mask{1} << warp.index();
  barrier.arrivals += 1;
  barrier.votes += arrival.votes;
  barrier.voters += std::popcount(warp.live());
  races::publish(warp.index(), barrier.times);
  if (arrival.waits) {
    barrier.waiting |= Mask{1} << warp.index();
  } else {
    warp.leave_barrier(0, 0);
  }
  release_if_complete(barrier);
}

void Block::release_if_complete(Barrier& barrier) {
  const bool is_for_all = barrier.expected_threads == 0 || barrier.expected_threads == threads_;
  const bool has_all = (live_ & ~barrier.arrived) == 0;
  if (is_for_all ? !has_all : barrier.arrivals * kWarpSize < barrier.expected_threads) return;
  const bool syncs_block = barrier.waiting == live_;
  if (syncs_block) races::block_synced();
  for_each_lane(barrier.waiting, [&](int warp) {
    if (!syncs_block) races::learn(warp, barrier.times);
    warps_[warp].leave_barrier(barrier.votes, barrier.voters);
  });
  runnable_ |= barrier.waiting;
  barrier = {};
}

// A barrier of the whole block does not wait for threads that have exited.
void Block::note_exit(const Warp& warp) {
  live_ &= ~(Mask{1} << warp.index());
  for (Barrier& barrier : barriers_) {
    if (barrier.waiting != 0) release_if_complete(barrier);
  }
}

void Block::note_unfenced_store(uintptr_t address, const UnseenStore& store) {
  grid_->unfenced_stores.insert_or_assign(address, store);
  unfenced_addresses_.push_back(address);
}

void Block::land(AsyncCopies& copies, Mask lanes) {
  for_each_lane(lanes & copies.lanes, [&](int lane) {
    const auto offset = static_cast<uint32_t>(copies.destinations[lane]);
    std::copy_n(copies.data[lane].begin(), copies.bytes, &shared_memory[offset]);
    std::fill_n(&shared_states[offset], copies.bytes, SharedByte::kWritten);
  });
  copies.lanes &= ~lanes;
}

void Block::fence(Warp& warp, races::Scope scope) {
  warp.show_stores_of(kAllLanes);
  races::fence(warp.index(), scope);
  if (scope != races::Scope::kDevice) return;
  for (const uintptr_t address : std::exchange(unfenced_addresses_, {}))
    grid_->unfenced_stores.erase(address);
}

size_t Block::fingerprint() const {
  size_t hash = 0;
  for_each_lane(live_, [&](int warp) { hash = hash * 31 + warps_[warp].fingerprint(); });
  return hash;
}

void Block::report_deadlock() const {
  std::string details;
  std::string last;
  for_each_lane(live_, [&](int warp) {
    const std::string waiting = warps_[warp].describe_waiting();
    if (std::exchange(last, waiting) != waiting)
      details += fmt::format("{}from warp {} on, {}", details.empty() ? "" : "\n  ", warp, waiting);
  });
  races::switch_to_thread(std::countr_zero(live_) * kWarpSize);
  fault("a deadlock", details);
}

}  // namespace kvassay::emulator::ptx
