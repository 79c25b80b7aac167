#include "emulator/runtime/races.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "emulator/runtime/device_limits.h"
#include "emulator/runtime/emulator.h"
#include "emulator/runtime/fault.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/shadow_memory.h"

namespace kvassay::emulator {
namespace {

using Kind = Access::Kind;
using races::watched_thread;

// Blocks run one after another, so a time also tells which block an access was in.
struct Clock {
  uint32_t now = 1;
  uint32_t launch_start = 1;
  uint32_t block_start = 1;
  uint32_t block_sync = 1;
  std::array<uint32_t, kMaxBlockThreads / kWarpSize> warp_sync{};
  // By thread and lane: up to when that lane's accesses are ordered by syncs of part of the warp.
  std::array<std::array<uint32_t, kWarpSize>, kMaxBlockThreads> lane_sync{};
};

// Enough to tell of one fault, beside all the races that a contract may allow.
constexpr size_t kMostRaces = size_t{1} << 20;

Clock ticks;
ShadowMemory shadow;
std::vector<Race> global_races;

bool is_ordered(const Access& earlier, uint32_t horizon) {
  if (earlier.time < horizon) return true;
  if (earlier.time < ticks.block_start) return false;
  if (earlier.time < ticks.block_sync || earlier.thread == watched_thread) return true;
  const int warp = watched_thread / kWarpSize;
  return earlier.thread / kWarpSize == warp &&
         earlier.time < std::max(ticks.warp_sync[warp],
                                 ticks.lane_sync[watched_thread][earlier.thread % kWarpSize]);
}

std::string describe(const Access& access, const FrontEnd& front_end) {
  constexpr std::array<const char*, 3> kNames{"a read", "a write", "an atomic"};
  const std::string line = front_end.source_line(access.code);
  return kNames.at(static_cast<size_t>(access.kind)) + (line.empty() ? "" : " at " + line) +
         " by thread " + std::to_string(access.thread);
}

[[gnu::noinline]] void report(uintptr_t word, const Access& earlier, const Access& later,
                              bool is_shared) {
  const uintptr_t address = word + std::countr_zero<unsigned>(earlier.bytes & later.bytes);
  const Race race{address, earlier, later, earlier.time >= ticks.block_start, current_front_end()};
  if (is_shared) fault("a race on shared memory", race.describe());
  if (global_races.size() < kMostRaces) global_races.push_back(race);
}

template <Kind kKind>
void note_word(uintptr_t word, const Access& access, bool is_shared) {
  const uint32_t horizon = is_shared ? ticks.block_start : ticks.launch_start;
  const auto check = [&](const Access& earlier) {
    if (!is_ordered(earlier, horizon) && (earlier.bytes & access.bytes) != 0)
      report(word, earlier, access, is_shared);
  };
  ShadowMemory::Cell& cell = shadow.cell(word);
  check(cell.write);
  if (kKind != Kind::kAtomic) check(cell.atomic);
  if (kKind != Kind::kRead) std::ranges::for_each(cell.reads, check);

  if (kKind == Kind::kWrite) cell.write = access;
  if (kKind == Kind::kAtomic && is_ordered(cell.atomic, horizon)) cell.atomic = access;
  if (kKind != Kind::kRead) return;
  // Of many readers, two in different warps are the likeliest to be unordered with a later write.
  auto& [first, second] = cell.reads;
  if (is_ordered(first, horizon)) {
    first = access;
  } else if (second.thread / kWarpSize == first.thread / kWarpSize || is_ordered(second, horizon)) {
    second = access;
  }
}

}  // namespace

std::string Race::describe() const {
  return emulator::describe(earlier, *front_end) + (in_one_block ? "" : " of another block") +
         ", and then " + emulator::describe(later, *front_end) +
         (in_one_block ? ", with no barrier between them" : "");
}

std::vector<Race> take_races() { return std::exchange(global_races, {}); }

void races::begin_launch() {
  const bool is_late = ticks.now > uint32_t{1} << 31;
  if (is_late) ticks = {};
  shadow.reset(/*erase=*/is_late);
  ticks.launch_start = ++ticks.now;
}

void races::begin_block() { ticks.block_start = ++ticks.now; }
void races::block_synced() { ticks.block_sync = ++ticks.now; }

void races::warp_synced(int warp, unsigned lanes) {
  ++ticks.now;
  if (lanes == ~0U) {
    ticks.warp_sync[warp] = ticks.now;
    return;
  }
  // What any of the lanes has been ordered after, all of them now are.
  std::array<uint32_t, kWarpSize> joined{};
  auto* const threads = &ticks.lane_sync[warp * kWarpSize];
  for (unsigned left = lanes; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    std::ranges::transform(joined, threads[lane], joined.begin(), std::ranges::max);
    joined[lane] = ticks.now;
  }
  for (unsigned left = lanes; left != 0; left &= left - 1) threads[std::countr_zero(left)] = joined;
}

template <Kind kKind>
void races::note_access(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared) {
  Access access{.time = ticks.now,
                .code = code,
                .thread = static_cast<int16_t>(watched_thread),
                .kind = kKind};
  const uintptr_t stop = begin + bytes;
  for (uintptr_t word = begin / 4 * 4; word < stop; word += 4) {
    const unsigned from_begin = word < begin ? 0xFU << (begin - word) : 0xFU;
    access.bytes = from_begin & (stop - word < 4 ? (1U << (stop - word)) - 1 : 0xFU);
    note_word<kKind>(word, access, is_shared);
  }
}

template void races::note_access<Kind::kRead>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kWrite>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kAtomic>(uintptr_t, size_t, uint32_t, bool);

}  // namespace kvassay::emulator
