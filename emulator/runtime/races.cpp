// Records each access in the shadow memory, and compares it with the earlier ones there.
#include "emulator/runtime/races.h"

#include <algorithm>
#include <unordered_map>

#include "emulator/runtime/device_limits.h"
#include "emulator/runtime/emulator.h"
#include "emulator/runtime/race_order.h"
#include "emulator/runtime/race_reports.h"
#include "emulator/runtime/sampling.h"
#include "emulator/runtime/shadow_memory.h"

namespace kvassay::emulator::races {
namespace {

using Kind = Access::Kind;

int overlapping_launches = 0;  // In a row.
ShadowMemory shadow;
std::unordered_map<uintptr_t, Access> block_atomics;  // By address, the latest that wrote it.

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

void begin_launch(bool overlaps) {
  constexpr int kMostOverlaps = 64;  // The shadow grows for as long as launches overlap.
  const bool has_restarted = restart_time_if_late();
  overlapping_launches =
      overlaps && !has_restarted ? (overlapping_launches + 1) % kMostOverlaps : 0;
  if (overlapping_launches == 0) shadow.reset(/*erase=*/has_restarted);
  if (!block_atomics.empty()) block_atomics = decltype(block_atomics)();
  order_new_launch(/*overlaps=*/overlapping_launches > 0);
  stop_excusing_reads();
}

void forget_atomics(uintptr_t begin, size_t bytes) {
  for_each_word(begin, bytes, 0, Kind::kAtomic, [](uintptr_t word, const Access& access) {
    Access& earlier = shadow.cell(word).atomic;
    if (earlier.bytes == access.bytes && earlier.time >= launch_start) earlier = {};
  });
}

template <Kind kKind>
void note_access(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared) {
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
void note_accesses(std::span<const ThreadAccess> accesses, size_t bytes, uint32_t code,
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

void check_scope(uintptr_t address, uint32_t code, Scope scope, bool writes) {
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

void check_cached_read(uintptr_t begin, size_t bytes, uint32_t code) {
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

void check_duplicate_write(uintptr_t begin, size_t bytes, uint32_t code, bool is_shared) {
  for_each_word(begin, bytes, code, Kind::kWrite, [&](uintptr_t word, const Access& access) {
    for (const Access& read : shadow.cell(word).reads) {
      if (!is_ordered(read, horizon_of(is_shared)) && (read.bytes & access.bytes) != 0)
        report(word, read, access, is_shared);
    }
  });
}

void note_repeated_write(uintptr_t begin, size_t bytes, bool is_shared) {
  if (sampling::is_watching) sampling::note_store(begin);
  // Each of the threads that have written the value may now read it.
  const ShadowMemory::Cell* quad = shared_cell_around(begin, bytes);
  if (quad != nullptr && is_ordered(quad->write, horizon_of(is_shared))) return;
  for (uintptr_t word = begin / 4 * 4; word < begin + bytes; word += 4) {
    Access& write = shadow.cell(word).write;
    if (!is_ordered(write, horizon_of(is_shared))) write = {};
  }
}

template void note_accesses<Kind::kRead>(std::span<const ThreadAccess>, size_t, uint32_t, bool);
template void note_accesses<Kind::kWrite>(std::span<const ThreadAccess>, size_t, uint32_t, bool);
template void note_access<Kind::kAtomicRead>(uintptr_t, size_t, uint32_t, bool);
template void note_access<Kind::kRead>(uintptr_t, size_t, uint32_t, bool);
template void note_access<Kind::kWrite>(uintptr_t, size_t, uint32_t, bool);
template void note_access<Kind::kAtomic>(uintptr_t, size_t, uint32_t, bool);

}  // namespace kvassay::emulator::races
