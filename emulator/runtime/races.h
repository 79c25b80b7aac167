// Watches a kernel's loads and stores for two that conflict and that nothing orders. The end of a
// launch orders accesses. A front end reports what else does: barriers, fences and signals.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "emulator/runtime/block_clock.h"
#include "emulator/runtime/emulator.h"

namespace kvassay::emulator::races {

// The index in its block of the thread whose accesses are being reported, or -1 for the host.
inline int watched_thread = -1;

// If it `overlaps`, it is not ordered after the launch before it until a block waits for that.
void begin_launch(bool overlaps);
void wait_for_last_launch();
// The warp lets the next launch start. That launch is then ordered after whatever the warp knows a
// fence of its block to have covered. Only a block's first call counts.
void let_next_launch_start(int warp);
void end_block();  // A block that has not let the next launch start does so by ending.
// From now on a race on shared memory is listed as one on global memory is, and the launch goes on.
void list_shared_races();
// For this launch, a race in one block between a read and a write of global memory is no fault.
void excuse_reads_within_blocks();
std::optional<Race> take_excused_race();  // The first one.
void begin_block();
inline void switch_to_thread(int thread) { watched_thread = thread; }
void block_synced();
void warp_synced(int warp, unsigned lanes);

// A block that waits for another holds on to its clock, and brings it back when it goes on.
std::shared_ptr<BlockClock> running_block();
void resume_block(std::shared_ptr<BlockClock> clock);

// For a barrier of some of the warps: each adds what it knows as it arrives, and learns all of that
// as it leaves.
void publish(int warp, WarpTimes& barrier);
void learn(int warp, const WarpTimes& barrier);

enum class Scope : uint8_t { kBlock, kDevice };
void fence(int warp, Scope scope);
// The watched thread has read or written this word atomically. signals.h says what that orders.
void acquire(uintptr_t word);
void release(uintptr_t word);
// An atomic that fetches has seen the earlier atomics of its bytes, and so stands for them all.
void forget_atomics(uintptr_t begin, size_t bytes);

// An access by the watched thread. `code` is any number by which the front end can later find the
// instruction's source line.
template <Access::Kind kKind>
void note_access(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared);
// The same for the aligned accesses of one instruction, whose threads are all of one warp.
struct ThreadAccess {
  uintptr_t begin;
  int thread;
};
template <Access::Kind kKind>
void note_accesses(std::span<const ThreadAccess> accesses, size_t bytes, uint32_t code,
                   bool is_shared);
// These two are about global memory, and come beside the access's `note_access`. An atomic of block
// scope races with the atomics of other blocks, and a read through the read-only cache races with
// any earlier write of its launch.
void check_scope(uintptr_t address, uint32_t code, Scope scope, bool writes);
void check_cached_read(uintptr_t begin, size_t bytes, uint32_t code);
// A lane stores what another lane of the same instruction has just stored. If the lanes have read
// these bytes before, as in `count++`, that races with the other lane's read.
void check_duplicate_write(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared);
// A store of the values that are already there, which no thread can tell from an earlier one.
void note_repeated_write(uintptr_t begin, size_t bytes, bool is_shared);

}  // namespace kvassay::emulator::races
