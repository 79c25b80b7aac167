// Runs the warps of one block, in an order that the schedule draws, and keeps its barriers.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "emulator/ptx/machine/global_memory.h"
#include "emulator/ptx/machine/memory_barrier.h"
#include "emulator/ptx/machine/proxy_fences.h"
#include "emulator/ptx/machine/warp.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

// What the blocks of a launch have in common while it runs.
struct RunningGrid {
  const Kernel* kernel = nullptr;
  cudaLaunchConfig_t config = {};
  std::vector<std::byte> parameters = {};
  uint64_t grid_barrier = 0;  // Its address, in a cooperative launch.
  std::byte junk = {};        // What memory and registers hold before they are written.

  uint64_t number = 0;          // It tells this run from all others.
  uint64_t stores = 0;          // That have changed global or shared memory.
  uint64_t ordinary_reads = 0;  // Of that memory. They are neither volatile nor atomic.
  uint64_t instructions = 0;    // That warps have executed in this run.
  uint64_t clock = 0;
  uint64_t started_blocks = 0;
  UnseenStores unfenced_stores = {};
  std::vector<Interval> latest_bounds = {};  // By instruction: those of its last global access.
  std::string remark = {};  // On the first read of junk, which may explain a wrong result.
};

enum class SharedByte : uint8_t { kWritten, kUnwritten, kBeingCopied, kOutside };

class Block {
 public:
  struct Arrival {
    BarrierUse::Among among;
    uint64_t number;
    int threads;  // That the barrier waits for, or 0 for all.
    bool waits;
    int votes;
  };

  Block() = default;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  RunningGrid& grid() const { return *grid_; }
  const Kernel& kernel() const { return *grid_->kernel; }
  uint3 index() const { return index_; }
  uint64_t number() const { return number_; }  // It tells this block from all others.
  int threads() const { return threads_; }
  ThreadPlace place_of(int thread) const;

  void start(RunningGrid& grid, uint3 index);
  // Gives false if it waits for memory that only another block can change. With `insists`, loops
  // that wait go round once more although nothing has changed.
  bool run(bool insists = false);
  void arrive(Warp& warp, const Arrival& arrival);
  void note_exit(const Warp& warp);
  void note_unfenced_store(uintptr_t address, const UnseenStore& store);
  // Gives these lanes' copies their data, without telling the race detector of a write.
  void land(AsyncCopies& copies, Mask lanes);
  void fence(Warp& warp, races::Scope scope);

  size_t fingerprint() const;
  [[noreturn]] void report_deadlock() const;

  std::vector<std::byte> shared_memory;
  std::vector<SharedByte> shared_states;
  ProxyFences proxy_fences;
  std::map<uint32_t, MemoryBarrier> memory_barriers;  // By their place in shared memory.

 private:
  static constexpr size_t kNamedBarriers = 16;
  static constexpr size_t kBarriers = kNamedBarriers + 1 + races::kMaxBlockWarps / kWarpgroupWarps;

  struct Barrier {
    Mask arrived = 0;  // Both have a bit for each warp.
    Mask waiting = 0;
    int arrivals = 0;  // A warp that does not wait may arrive twice.
    int expected_threads = 0;
    int votes = 0;
    int voters = 0;
    races::WarpTimes times = {};
  };

  void release_if_complete(Barrier& barrier);
  bool wake_polling_warps(bool insists);

  RunningGrid* grid_ = nullptr;
  uint64_t loaded_run_ = 0;
  uint64_t number_ = 0;
  std::vector<uintptr_t> unfenced_addresses_;
  uint3 index_ = {};
  int threads_ = 0;
  std::deque<Warp> warps_;
  Mask live_ = 0;
  Mask runnable_ = 0;
  std::array<Barrier, kBarriers> barriers_;   // The named ones, the cluster's, and the warpgroups'.
  std::shared_ptr<races::BlockClock> clock_;  // Only while it waits.
};

}  // namespace kvassay::emulator::ptx
