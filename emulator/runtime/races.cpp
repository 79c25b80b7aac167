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
// By block, what it had published when it let the next launch start.
std::unordered_map<uint32_t, races::WarpTimes> published_by_this_launch;
std::unordered_map<uint32_t, races::WarpTimes> published_by_last_launch;
std::vector<Race> listed_races;
bool excuses_reads = false;
bool lists_shared_races = false;
std::optional<Race> excused_race;

int watched_warp() { return watched_thread / kWarpSize; }

uint32_t horizon_of(bool is_shared) {
  return is_shared ? block_clock->start : block_clock->launches_ended;
}

// It leaves out what other blocks have signalled, which takes a search.
[[gnu::always_inline]] inline bool is_ordered(const Access& earlier, uint32_t horizon) {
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

bool was_published_by_last_launch(const Access& earlier) {
  const auto found = published_by_last_launch.find(earlier.block);
  return found != published_by_last_launch.end() &&
         earlier.time < found->second[earlier.thread / kWarpSize];
}

[[gnu::noinline]] void report(uintptr_t word, const Access& earlier, const Access& later,
                              bool is_shared) {
  if (was_published_by_last_launch(earlier)) return;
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

// Calls `visit` with each of the cell's accesses that one of this kind would conflict with.
template <Kind kKind>
[[gnu::always_inline]] inline void for_each_rival(const ShadowMemory::Cell& cell,
                                                  const auto& visit) {
  visit(cell.write);
  if (kKind == Kind::kAtomicRead) return;
  if (kKind != Kind::kAtomic) visit(cell.atomic);
  if (kKind == Kind::kRead) return;
  for (const Access& read : cell.reads) visit(read);
}

// The entry of the cell that an access of this kind replaces, or null if it is not worth keeping.
template <Kind kKind>
[[gnu::always_inline]] inline Access* entry_for(ShadowMemory::Cell& cell, uint32_t horizon) {
  if (kKind == Kind::kWrite) return &cell.write;
  if (kKind == Kind::kAtomic && is_ordered(cell.atomic, horizon)) return &cell.atomic;
  if (kKind != Kind::kRead) return nullptr;
  // Of many readers, two in different warps are the likeliest to be unordered with a later write.
  auto& [first, second] = cell.reads;
  if (is_ordered(first, horizon)) return &first;
  const bool replaces_second =
      second.thread / kWarpSize == first.thread / kWarpSize || is_ordered(second, horizon);
  return replaces_second ? &second : nullptr;
}

template <Kind kKind>
[[gnu::always_inline]] inline void record(ShadowMemory::Cell& cell, const Access& access,
                                          uint32_t horizon) {
  if (Access* entry = entry_for<kKind>(cell, horizon)) *entry = access;
}

// Gives false if something that conflicts with the access is not plainly ordered before it.
template <Kind kKind>
[[gnu::always_inline]] inline bool note_word(uintptr_t word, const Access& access, bool is_shared) {
  const uint32_t horizon = horizon_of(is_shared);
  ShadowMemory::Cell& cell = shadow.cell(word);
  bool is_in_order = true;
  for_each_rival<kKind>(cell, [&](const Access& earlier) {
    if (is_ordered(earlier, horizon) || (earlier.bytes & access.bytes) == 0) return;
    is_in_order = false;
    report(word, earlier, access, is_shared);
  });
  record<kKind>(cell, access, horizon);
  return is_in_order;
}

// The same for four whole words. A race is listed for each word, so it splits their cell.
template <Kind kKind>
void note_quad(uintptr_t quad, const Access& access, bool is_shared) {
  const uint32_t horizon = horizon_of(is_shared);
  bool is_in_order = true;
  if (ShadowMemory::Cell* cell = shadow.shared_cell(quad)) {
    for_each_rival<kKind>(*cell, [&](const Access& earlier) {
      is_in_order = is_in_order && is_ordered(earlier, horizon);
    });
    if (is_in_order) return record<kKind>(*cell, access, horizon);
  }
  for (uintptr_t word = quad; word < quad + ShadowMemory::kQuadBytes; word += 4)
    is_in_order &= note_word<kKind>(word, access, is_shared);
  // A write that follows all earlier accesses stands for them.
  if (kKind == Kind::kWrite && is_in_order) shadow.join(quad, {.write = access});
}

Access access_now(uint32_t code, Kind kind) {
  return {.time = now,
          .block = block_clock->start,
          .code = code,
          .thread = static_cast<int16_t>(watched_thread),
          .bytes = 0xF,
          .kind = kind};
}

// Calls `visit` with each 4-byte word that the watched thread touches, and with its access to it.
void for_each_word(uintptr_t begin, size_t bytes, uint32_t code, Kind kind, const auto& visit) {
  Access access = access_now(code, kind);
  const uintptr_t stop = begin + bytes;
  for (uintptr_t word = begin / 4 * 4; word < stop; word += 4) {
    const unsigned from_begin = word < begin ? 0xFU << (begin - word) : 0xFU;
    access.bytes = from_begin & (stop - word < 4 ? (1U << (stop - word)) - 1 : 0xFU);
    visit(word, access);
  }
}

// Null unless one cell stands for all of these bytes.
const ShadowMemory::Cell* shared_cell_around(uintptr_t begin, size_t bytes) {
  const bool is_in_one_quad = begin % ShadowMemory::kQuadBytes + bytes <= ShadowMemory::kQuadBytes;
  return is_in_one_quad ? shadow.shared_cell(begin) : nullptr;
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
  published_by_last_launch = std::exchange(published_by_this_launch, {});
  if (!block_atomics.empty()) block_atomics = decltype(block_atomics)();
  const uint32_t last_start = std::exchange(launch_start, ++now);
  overlap_start = overlapping_launches > 0 ? last_start : launch_start;
  excuses_reads = false;
}

void races::wait_for_last_launch() { block_clock->launches_ended = launch_start; }

void races::let_next_launch_start(int warp) {
  const BlockClock& block = *block_clock;
  WarpTimes published{};
  for (int other = 0; other < kMaxBlockWarps; ++other) {
    const uint32_t known =
        other == warp ? now : std::max(block.known[warp][other], block.block_sync);
    published[other] = std::min(known, block.fenced_on_device[other]);
  }
  published_by_this_launch.try_emplace(block.start, published);
}

void races::end_block() {
  if (block_clock->last_fence > block_clock->start)
    published_by_this_launch.try_emplace(block_clock->start, block_clock->fenced_on_device);
}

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
  if (bytes == ShadowMemory::kQuadBytes && begin % ShadowMemory::kQuadBytes == 0)
    return note_quad<kKind>(begin, access_now(code, kKind), is_shared);
  if (bytes == 4 && begin % 4 == 0)
    return void(note_word<kKind>(begin, access_now(code, kKind), is_shared));
  for_each_word(begin, bytes, code, kKind, [&](uintptr_t word, const Access& access) {
    note_word<kKind>(word, access, is_shared);
  });
}

// Nearly every access finds only accesses that a barrier or the end of a launch has left behind.
// This loop records those with as few instructions as it can, and leaves the others to
// `note_access`.
template <Kind kKind>
void races::note_accesses(std::span<const ThreadAccess> accesses, size_t bytes, uint32_t code,
                          bool is_shared) {
  const uint32_t horizon = horizon_of(is_shared);
  const uint32_t settled = is_shared ? std::max(horizon, block_clock->block_sync) : horizon;
  const Access common = access_now(code, kKind);
  const auto note_if_ordered = [&](ShadowMemory::Cell& cell, uintptr_t begin,
                                   int thread) __attribute__((always_inline)) {
    uint32_t latest = 0;
    for_each_rival<kKind>(cell, [&](const Access& each) { latest = std::max(latest, each.time); });
    bool is_in_order = true;
    if (latest >= settled) {
      for_each_rival<kKind>(cell, [&](const Access& each) __attribute__((always_inline)) {
        is_in_order = is_in_order && is_ordered(each, horizon);
      });
    }
    if (!is_in_order) return false;
    if (Access* const entry = entry_for<kKind>(cell, horizon)) {
      *entry = common;
      entry->thread = static_cast<int16_t>(thread);
      if (bytes < 4) entry->bytes = ((1U << bytes) - 1) << begin % 4;
    }
    return true;
  };
  const bool is_quad = bytes == ShadowMemory::kQuadBytes;
  // A write of a whole quad goes the slow way if that may join its cells.
  const bool takes_words =
      kKind == Kind::kRead ? bytes <= ShadowMemory::kQuadBytes : bytes < ShadowMemory::kQuadBytes;
  for (const auto& [begin, thread] : accesses) {
    watched_thread = thread;
    size_t done = 0;
    if (kKind == Kind::kWrite && sampling::is_watching) sampling::note_store(begin);
    ShadowMemory::Cell* quad = is_quad ? shadow.shared_cell(begin) : nullptr;
    if (quad == nullptr && is_quad && is_shared) quad = shadow.join_if_older(begin, settled);
    if (quad != nullptr) {
      if (note_if_ordered(*quad, begin, thread)) continue;
    } else if (takes_words) {
      ShadowMemory::Cell* const words = &shadow.cell(begin);
      while (done < bytes && note_if_ordered(words[done / 4], begin, thread)) done += 4;
    }
    if (done < bytes) note_access<kKind>(begin + done, bytes - done, code, is_shared);
  }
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
  const ShadowMemory::Cell* quad = shared_cell_around(begin, bytes);
  if (quad != nullptr && std::max(quad->write.time, quad->atomic.time) < launch_start) return;
  for_each_word(begin, bytes, code, Kind::kCachedRead, [](uintptr_t word, const Access& access) {
    const ShadowMemory::Cell& cell = shadow.cell(word);
    for (const Access* earlier : {&cell.write, &cell.atomic}) {
      if (overlaps_in_this_launch(*earlier, access))
        report(word, *earlier, access, /*is_shared=*/false);
    }
  });
}

void races::check_duplicate_write(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared) {
  for_each_word(begin, bytes, code, Kind::kWrite, [&](uintptr_t word, const Access& access) {
    for (const Access& read : shadow.cell(word).reads) {
      if (!is_ordered(read, horizon_of(is_shared)) && (read.bytes & access.bytes) != 0)
        report(word, read, access, is_shared);
    }
  });
}

void races::note_repeated_write(uintptr_t begin, size_t bytes, bool is_shared) {
  if (sampling::is_watching) sampling::note_store(begin);
  // Each of the threads that have written the value may now read it.
  const ShadowMemory::Cell* quad = shared_cell_around(begin, bytes);
  if (quad != nullptr && is_ordered(quad->write, horizon_of(is_shared))) return;
  for (uintptr_t word = begin / 4 * 4; word < begin + bytes; word += 4) {
    Access& write = shadow.cell(word).write;
    if (!is_ordered(write, horizon_of(is_shared))) write = {};
  }
}

template void races::note_accesses<Kind::kRead>(std::span<const ThreadAccess>, size_t, uint32_t,
                                                bool);
template void races::note_accesses<Kind::kWrite>(std::span<const ThreadAccess>, size_t, uint32_t,
                                                 bool);
template void races::note_access<Kind::kAtomicRead>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kRead>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kWrite>(uintptr_t, size_t, uint32_t, bool);
template void races::note_access<Kind::kAtomic>(uintptr_t, size_t, uint32_t, bool);

}  // namespace kvassay::emulator
