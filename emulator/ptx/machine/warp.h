// Runs the 32 threads of a warp together. Lanes that have branched apart form paths. The path with
// the lowest program counter runs first, and two paths become one where they meet.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "emulator/ptx/machine/kernel.h"
#include "emulator/ptx/machine/work_groups.h"

namespace kvassay::emulator::ptx {

class Block;

inline constexpr int kWarpgroupWarps = 4;

// The copies to shared memory that one instruction has begun.
struct AsyncCopies {
  Mask lanes;  // Those that have not yet waited for theirs.
  uint32_t pc;
  size_t bytes;
  Lanes<uint32_t> groups;
  Lanes<uint64_t> destinations;
  Lanes<std::array<std::byte, 16>> data = {};
  Mask announced =
      0;  // The lanes that have since arrived at an mbarrier, which orders their writes.
};

// After a volatile store, other lanes may still read what was there before it until the warp syncs,
// and other blocks may until its block has a fence.
struct UnseenStore {
  uint64_t writer;  // The lane, or the number of the block.
  uint32_t pc;
  size_t bytes;
  std::array<std::byte, 16> old_value = {};
  std::array<std::byte, 16> new_value = {};
};
using UnseenStores = std::unordered_map<uintptr_t, UnseenStore>;  // By address.

class Warp {
 public:
  Warp(Block& block, int index) : block_(block), index_(index) {}

  Block& block() const { return block_; }
  int index() const { return index_; }
  int thread(int lane) const { return index_ * kWarpSize + lane; }
  uint32_t pc() const { return pc_; }
  Mask live() const { return live_; }
  std::byte* local_memory(int lane);

  void load_kernel();  // Once in each launch, before `start`.
  void start();
  // Gives false if it has exited or has to wait, and true if it has used up its branches.
  bool run(int branches);

  // The lanes in `lanes` are ordered after each other's earlier accesses.
  void note_sync(Mask lanes);
  void show_stores_of(Mask lanes);  // No other lane misses them from now on.
  // It has read an address that another thread may be about to write.
  void note_poll(uint64_t address) { polled_ = address; }
  // Lets the loops that wait for memory go round again. Gives false if there is none.
  bool wake_polling_paths();
  bool is_polling() const;
  bool has_seen_all_stores() const;
  // `count` is of the threads that have voted yes, among `threads`.
  void leave_barrier(int count, int threads);

  size_t fingerprint() const;
  std::string describe_waiting() const;
  [[noreturn]] void fault(int lane, const std::string& what, const std::string& details = "") const;

  Registers registers;
  std::vector<std::shared_ptr<AsyncCopies>> copies;
  Lanes<uint32_t> committed_groups{};
  UnseenStores unsynced_stores;
  std::map<int, WorkGroups> bulk_stores;  // By lane.
  WorkGroups products;                    // Of wgmma.

 private:
  struct Path {
    enum class State : uint8_t { kReady, kGathering, kAtBarrier, kPolling };

    uint32_t pc;
    Mask lanes;
    State state = State::kReady;
  };

  void add_path(Path path);
  void run_path(Path path, int& branches);
  Mask lanes_with_members_in(Mask present, const Instruction& instruction, Mask lanes) const;
  bool is_spinning();
  void exit(Mask lanes);
  void arrive_if_complete();
  bool release_warp_syncs();

  Block& block_;
  int index_;
  Mask live_ = 0;
  uint32_t pc_ = 0;
  std::vector<Path> paths_;
  bool has_arrived_ = false;
  std::vector<std::byte> local_memory_;

  uint64_t polled_ = 0;
  uint64_t polled_before_ = 0;
  uint64_t stores_seen_ = 0;
};

}  // namespace kvassay::emulator::ptx
