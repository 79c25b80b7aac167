#include "emulator/runtime/races.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>

#include "emulator/runtime/device_limits.h"
#include "emulator/runtime/emulator.h"
#include "emulator/runtime/fault.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/sampling.h"
#include "emulator/runtime/shadow_memory.h"
#include "emulator/runtime/signals.h"

namespace kvassay::emulator {
namespace {

using Kind = Access::Kind;
using races::watched_thread;

uint32_t now = 1;
uint32_t launch_start = 1;
uint32_t overlap_start = 1;    // That of the launch before, if this one overlaps it.
int overlapping_launches = 0;  // In a row.
std::shared_ptr<races::BlockClock> block_clock = std::make_shared<races::BlockClock>();

// Enough to tell of one fault, beside all the races that a contract may allow.
constexpr size_t kMostRaces = size_t{1} << 20;

ShadowMemory shadow;
std::unordered_map<uintptr_t, Access> block_atomics;  // By address, the latest that wrote it.
std::vector<Race> listed_races;
bool excuses_reads = false;
bool lists_shared_races = false;
std::optional<Race> excused_race;

int watched_warp() { return watched_thread / kWarpSize; }

uint32_t horizon_of(bool is_shared) {
  return is_shared ? block_clock->start : block_clock->launches_ended;
}

// It leaves out what other blocks have signalled, which takes a search.
bool is_ordered(const Access& earlier, uint32_t horizon) {
  if (earlier.time < horizon) return true;
  const races::BlockClock& block = *block_clock;
  if (earlier.block != block.start) return false;
  if (earlier.time < block.block_sync || earlier.thread == watched_thread) return true;
  const int other = earlier.thread / kWarpSize;
  return earlier.time < block.known[watched_warp()][other] ||
         (other == watched_warp() &&
          earlier.time < block.lane_sync[watched_thread][earlier.thread % kWarpSize]);
}

std::string describe(const Access& access, const FrontEnd& front_end) {
  constexpr std::array kNames{"a read",
                              "a write",
                              "an atomic",
                              "an atomic read",
                              "an atomic of block scope",
                              "a read through the read-only cache"};
  const std::string line = front_end.source_line(access.code);
  return kNames.at(static_cast<size_t>(access.kind)) + (line.empty() ? "" : " at " + line) +
         " by thread " + std::to_string(access.thread);
}

[[gnu::noinline]] void report(uintptr_t word, const Access& earlier, const Access& later,
                              bool is_shared) {
  const bool in_one_block = earlier.block == later.block;
  if (!in_one_block && later.kind != Kind::kCachedRead &&
      races::has_acquired(*block_clock, watched_warp(), earlier))
    return;
  const uintptr_t address = word + std::countr_zero<unsigned>(earlier.bytes & later.bytes);
  const Race race{address,
                  earlier,
                  later,
                  in_one_block,
                  is_shared,
                  earlier.time < launch_start,
                  current_front_end()};
  if (is_shared && !lists_shared_races) fault("a race on shared memory", race.describe());
  if (excuses_reads && in_one_block && !is_shared &&
      (earlier.kind == Kind::kRead || later.kind == Kind::kRead)) {
    if (!excused_race) excused_race = race;
  } else if (listed_races.size() < kMostRaces) {
    listed_races.push_back(race);
  }
}

template <Kind kKind>
void note_word(uintptr_t word, const Access& access, bool is_shared) {
  const uint32_t horizon = horizon_of(is_shared);
  const auto check = [&](const Access& earlier) {
    if (!is_ordered(earlier, horizon) && (earlier.bytes & access.bytes) != 0)
      report(word, earlier, access, is_shared);
  };
  ShadowMemory::Cell& cell = shadow.cell(word);
  check(cell.write);
  if (kKind == Kind::kAtomicRead) return;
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

// Calls `visit` with each 4-byte word that the watched thread touches, and with its access to it.
void for_each_word(uintptr_t begin, size_t bytes, uint32_t code, Kind kind, const auto& visit) {
  Access access{.time = now,
                .block = block_clock->start,
                .code = code,
                .thread = static_cast<int16_t>(watched_thread),
                .kind = kind};
  const uintptr_t stop = begin + bytes;
  for (uintptr_t word = begin / 4 * 4; word < stop; word += 4) {
    const unsigned from_begin = word < begin ? 0xFU << (begin - word) : 0xFU;
    access.bytes = from_begin & (stop - word < 4 ? (1U << (stop - word)) - 1 : 0xFU);
    visit(word, access);
  }
}

bool overlaps_in_this_launch(const Access& earlier, const Access& later) {
  return earlier.time >= launch_start && (earlier.bytes & later.bytes) != 0;
}

}  // namespace

std::string Race::describe() const {
  if (is_across_launches) {
    return emulator::describe(earlier, *front_end) + " of the launch before, and then " +
           emulator::describe(later, *front_end) + ", whose block has not waited for that launch";
  }
  const char* const cause = later.kind == Kind::kCachedRead ? ", which may get the old value"
                            : in_one_block                  ? ", with no barrier between them"
                                                            : "";
  return emulator::describe(earlier, *front_end) + (in_one_block ? "" : " of another block") +
         ", and then " + emulator::describe(later, *front_end) + cause;
}

std::vector<Race> take_races() { return std::exchange(listed_races, {}); }

void races::begin_launch(bool overlaps) {
  constexpr int kMostOverlaps = 64;  // The shadow grows for as long as launches overlap.
  const bool is_late = now > uint32_t{1} << 31;
  if (is_late) {
    now = 1;
    block_clock = std::make_shared<BlockClock>();
  }
  overlapping_launches = overlaps && !is_late ? (overlapping_launches + 1) % kMostOverlaps : 0;
  if (overlapping_launches == 0) shadow.reset(/*erase=*/is_late);
  forget_signals();
  if (!block_atomics.empty()) block_atomics = decltype(block_atomics)();
  const uint32_t last_start = std::exchange(launch_start, ++now);
  overlap_start = overlapping_launches > 0 ? last_start : launch_start;
  excuses_reads = false;
}

void races::wait_for_last_launch() { block_clock->launches_ended = launch_start; }
void races::list_shared_races() { lists_shared_races = true; }
void races::excuse_reads_within_blocks() { excuses_reads = true; }
std::optional<Race> races::take_excused_race() { return std::exchange(excused_race, std::nullopt); }

void races::begin_block() {
  if (block_clock.use_count() > 1) block_clock = std::make_shared<BlockClock>();
  block_clock->start = ++now;
  block_clock->launches_ended = overlap_start;
  block_clock->acquisitions.reset();
}

std::shared_ptr<races::BlockClock> races::running_block() { return block_clock; }
void races::resume_block(std::shared_ptr<BlockClock> clock) { block_clock = std::move(clock); }

void races::block_synced() { block_clock->block_sync = ++now; }

void races::publish(int warp, WarpTimes& barrier) {
  std::ranges::transform(barrier, block_clock->known[warp], barrier.begin(), std::ranges::max);
  barrier[warp] = ++now;
}

void races::learn(int warp, const WarpTimes& barrier) {
  WarpTimes& known = block_clock->known[warp];
  std::ranges::transform(known, barrier, known.begin(), std::ranges::max);
}

void races::fence(int warp, Scope scope) {
  BlockClock& block = *block_clock;
  const auto cover = [&](WarpTimes& fenced) {
    publish(warp, fenced);
    for (uint32_t& time : fenced) time = std::max(time, block.block_sync);
  };
  cover(block.fenced_in_block);
  if (scope == Scope::kDevice) cover(block.fenced_on_device);
  block.last_fence = now;
}

void races::acquire(uintptr_t word) { acquire_signal(word, *block_clock, watched_warp(), ++now); }

void races::release(uintptr_t word) {
  if (block_clock->last_fence > block_clock->start)
    release_signal(word, *block_clock, watched_warp(), now);
}

void races::forget_atomics(uintptr_t begin, size_t bytes) {
  for_each_word(begin, bytes, 0, Kind::kAtomic, [](uintptr_t word, const Access& access) {
    Access& earlier = shadow.cell(word).atomic;
    if (earlier.bytes == access.bytes && earlier.time >= launch_start) earlier = {};
  });
}

void races::warp_synced(int warp, unsigned lanes) {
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

template <Kind kKind>
void races::note_access(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared) {
  if ((kKind == Kind::kWrite || kKind == Kind::kAtomic) && sampling::is_watching)
    sampling::note_store(begin);
  for_each_word(begin, bytes, code, kKind, [&](uintptr_t word, const Access& access) {
    note_word<kKind>(word, access, is_shared);
  });
}

void races::check_scope(uintptr_t address, uint32_t code, Scope scope, bool writes) {
  const bool is_narrow = scope == Scope::kBlock;
  const Kind kind = is_narrow ? Kind::kBlockAtomic : writes ? Kind::kAtomic : Kind::kAtomicRead;
  for_each_word(address, 1, code, kind, [&](uintptr_t word, const Access& access) {
    const auto narrow = block_atomics.find(address);
    if (narrow != block_atomics.end() || is_narrow) {
      const Access& earlier =
          narrow != block_atomics.end() ? narrow->second : shadow.cell(word).atomic;
      if (earlier.block != access.block && overlaps_in_this_launch(earlier, access))
        report(word, earlier, access, /*is_shared=*/false);
    }
    if (is_narrow && writes) block_atomics[address] = access;
  });
}

void races::check_cached_read(uintptr_t begin, size_t bytes, uint32_t code) {
  for_each_word(begin, bytes, code, Kind::kCachedRead, [](uintptr_t word, const Access& access) {
    const ShadowMemory::Cell& cell = shadow.cell(word);
    for (const Access* earlier : {&cell.write, &cell.atomic}) {
      if (overlaps_in_this_launch(*earlier, access))
        report(word, *earlier, access, /*is_shared=*/false);
    }
  });
}

void races::note_repeated_write(uintptr_t begin, size_t bytes, bool is_shared) {
  if (sampling::is_watching) sampling::note_store(begin);
  // Each of the threads that have written the value may now read it.
  for (uintptr_t word = begin / 4 * 4; word < begin + bytes; word += 4) {
    Access& write = shadow.cell(word).write;
    if (!is_ordered(write, horizon_of(is_shared))) write = {};
  }
}

template void races::note_access<Kind::kAtomicRead>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kRead>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kWrite>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kAtomic>(uintptr_t, size_t, uint32_t, bool);

}  // namespace kvassay::emulator
