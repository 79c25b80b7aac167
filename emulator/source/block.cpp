#include "emulator/source/block.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "emulator/runtime/fault.h"
#include "emulator/runtime/races.h"
#include "emulator/source/async_copy.h"
#include "emulator/source/fiber.h"
#include "emulator/source/module.h"

uint3 threadIdx;

namespace kvassay::emulator {
namespace {

struct Thread {
  std::unique_ptr<Fiber> fiber;  // Kept between launches: a new one costs far more than a block.
  uint3 index{};
  // What it waits at.
  const Collective* collective = nullptr;
  unsigned mask = 0;
  Site site;
};

// Sets of lanes.
struct Warp {
  unsigned ready = 0;
  unsigned in_collective = 0;
  unsigned at_barrier = 0;
  LaneOperands operands{};
};

std::string describe(Site site) {
  const char* slash = std::strrchr(site.file, '/');
  return std::string(slash != nullptr ? slash + 1 : site.file) + ":" + std::to_string(site.line);
}

std::string hex(unsigned mask) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "0x%08x", mask);
  return text.data();
}

class Block {
 public:
  void run(const std::function<void()>& body, Schedule& schedule);
  int running() const { return running_; }
  int sync(bool predicate, Site site);
  void join(const Collective& collective, unsigned mask, void* operand, Site site);

 private:
  static void thread_main();
  void prepare_threads();
  void wake(int warp, unsigned lanes);
  void yield();
  void release_barrier();
  void report_stuck_threads() const;

  Fiber host_;
  std::array<Thread, kMaxBlockThreads> threads_;
  std::array<Warp, kMaxBlockThreads / kWarpSize> warps_;
  const std::function<void()>* body_ = nullptr;
  Schedule* schedule_ = nullptr;
  int thread_count_ = 0;
  int running_ = -1;
  unsigned ready_warps_ = 0;
  // A warp that runs until it must wait gets far ahead of the rest, which exposes missing barriers
  // that an even interleaving hides, and the other way round.
  bool warps_run_ahead_ = false;

  int barrier_arrivals_ = 0;
  int barrier_votes_ = 0;
  int barrier_result_ = 0;
  Site barrier_site_;
};

// Never destroyed: its fibers are parked, not finished.
Block& block = *new Block;

void Block::run(const std::function<void()>& body, Schedule& schedule) {
  body_ = &body;
  schedule_ = &schedule;
  warps_run_ahead_ = schedule.next() % 4 != 0;
  prepare_threads();
  yield();
  report_stuck_threads();
}

void Block::prepare_threads() {
  thread_count_ = 0;
  for (unsigned z = 0; z < blockDim.z; ++z) {
    for (unsigned y = 0; y < blockDim.y; ++y) {
      for (unsigned x = 0; x < blockDim.x; ++x, ++thread_count_) {
        Thread& thread = threads_[thread_count_];
        if (!thread.fiber) thread.fiber = std::make_unique<Fiber>(thread_main, thread_count_);
        thread.index = {x, y, z};
        wake(thread_count_ / kWarpSize, 1U << thread_count_ % kWarpSize);
      }
    }
  }
}

void Block::thread_main() {
  for (;;) {
    (*block.body_)();
    drop_copies_in_flight();
    block.yield();
  }
}

void Block::wake(int warp, unsigned lanes) {
  warps_[warp].ready |= lanes;
  ready_warps_ |= 1U << warp;
}

// Passes control to a ready thread, or to the host once there is none.
void Block::yield() {
  const int from = running_;
  running_ = -1;
  if (ready_warps_ != 0) {
    const bool stay = warps_run_ahead_ && from >= 0 && warps_[from / kWarpSize].ready != 0;
    const int warp = stay ? from / kWarpSize : schedule_->pick_bit(ready_warps_);
    const int lane = schedule_->pick_bit(warps_[warp].ready);
    warps_[warp].ready &= ~(1U << lane);
    if (warps_[warp].ready == 0) ready_warps_ &= ~(1U << warp);
    running_ = warp * kWarpSize + lane;
    threadIdx = threads_[running_].index;
  }
  races::switch_to_thread(running_);
  if (running_ == from) return;
  const auto fiber = [this](int thread) {
    return thread < 0 ? &host_ : threads_[thread].fiber.get();
  };
  fiber(from)->switch_to(*fiber(running_));
}

int Block::sync(bool predicate, Site site) {
  if (barrier_arrivals_++ == 0) barrier_site_ = site;
  if (site.line != barrier_site_.line ||
      (site.file != barrier_site_.file && std::strcmp(site.file, barrier_site_.file) != 0)) {
    const auto [first, second] =
        std::minmax<std::string>({describe(site), describe(barrier_site_)});
    fault("threads of one block wait at different barriers, " + first + " and " + second);
  }
  barrier_votes_ += predicate ? 1 : 0;
  warps_[running_ / kWarpSize].at_barrier |= 1U << running_ % kWarpSize;
  if (barrier_arrivals_ == thread_count_) release_barrier();
  yield();
  return barrier_result_;
}

void Block::release_barrier() {
  barrier_result_ = std::exchange(barrier_votes_, 0);
  barrier_arrivals_ = 0;
  races::block_synced();
  for (int warp = 0; warp * kWarpSize < thread_count_; ++warp) {
    if (const unsigned lanes = std::exchange(warps_[warp].at_barrier, 0)) wake(warp, lanes);
  }
}

void Block::join(const Collective& collective, unsigned mask, void* operand, Site site) {
  const int lane = running_ % kWarpSize;
  const int first_thread = running_ - lane;
  if ((mask >> lane & 1) == 0) {
    fault(std::string(collective.name) + " at " + describe(site) +
              " is called by a lane that its mask leaves out",
          "mask " + hex(mask));
  }
  // As on a GPU, the lanes that a partial last warp lacks are not waited for.
  const int lanes_in_warp = thread_count_ - first_thread;
  if (lanes_in_warp < kWarpSize) mask &= (1U << lanes_in_warp) - 1;

  Thread& thread = threads_[running_];
  thread.collective = &collective;
  thread.mask = mask;
  thread.site = site;
  Warp& warp = warps_[running_ / kWarpSize];
  warp.operands[lane] = operand;
  warp.in_collective |= 1U << lane;

  // A lane of the mask may still be in an earlier collective, with another mask.
  bool complete = (warp.in_collective & mask) == mask;
  for (unsigned lanes = mask; complete && lanes != 0; lanes &= lanes - 1) {
    const Thread& other = threads_[first_thread + std::countr_zero(lanes)];
    complete = other.collective == &collective && other.mask == mask;
  }
  if (complete) {
    collective.combine(warp.operands, mask);
    warp.in_collective &= ~mask;
    wake(running_ / kWarpSize, mask);
  }
  yield();
}

void Block::report_stuck_threads() const {
  for (int warp = 0; warp * kWarpSize < thread_count_; ++warp) {
    const unsigned waiting = warps_[warp].in_collective;
    if (waiting == 0) continue;
    const Thread& thread = threads_[warp * kWarpSize + std::countr_zero(waiting)];
    fault("not every lane of its mask reaches " + std::string(thread.collective->name) + " at " +
              describe(thread.site),
          "warp " + std::to_string(warp) + ", mask " + hex(thread.mask) +
              ", lanes in a collective " + hex(waiting));
  }
  if (barrier_arrivals_ != 0) {
    fault("not every thread of its block reaches __syncthreads at " + describe(barrier_site_),
          std::to_string(barrier_arrivals_) + " of " + std::to_string(thread_count_) + " did");
  }
}

}  // namespace

void run_block(const std::function<void()>& thread_body, Schedule& schedule) {
  block.run(thread_body, schedule);
}

int running_thread_index() { return block.running(); }

int sync_block(bool predicate, Site site) { return block.sync(predicate, site); }

void join_collective(const Collective& collective, unsigned mask, void* operand, Site site) {
  block.join(collective, mask, operand, site);
}

std::string describe_running_thread() {
  if (block.running() < 0) return "";
  const auto triple = [](uint3 index) {
    return "(" + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " +
           std::to_string(index.z) + ")";
  };
  return "block " + triple(blockIdx) + ", thread " + triple(threadIdx);
}

}  // namespace kvassay::emulator
