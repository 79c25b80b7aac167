// Makes the atomic, volatile and relaxed accesses, and keeps track of the stores that other threads
// may not see yet.
#include <fmt/format.h>

#include <array>
#include <cstring>
#include <utility>

#include "emulator/ptx/machine/access_places.h"
#include "emulator/ptx/machine/accesses.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

void Accesses::check_scope(const Place& place, bool writes) const {
  if (place.space != Space::kGlobal) return;
  const auto scope = coherence_ == Coherence::kBlock ? races::Scope::kBlock : races::Scope::kDevice;
  races::check_scope(place.address(), code(), scope, writes);
}

// Only the first reader misses a store, so that a loop which waits for it ends.
void Accesses::miss(const UnseenStore& store, const char* writer, const char* order) {
  ++grid_.stores;
  stale_value_ = store.old_value;
  if (!grid_.remark.empty()) return;
  grid_.remark = fmt::format(
      "At {}, the kernel did not yet see another {}'s store at {}, which no {} has followed.",
      grid_.kernel->source_line(pc_), writer, grid_.kernel->source_line(store.pc), order);
}

bool Accesses::misses_store_of_lane(int lane, const Place& place) {
  const auto found = warp_.unsynced_stores.find(place.address());
  if (found == warp_.unsynced_stores.end() || std::cmp_equal(found->second.writer, lane))
    return false;
  const UnseenStore store = warp_.unsynced_stores.extract(found).mapped();
  if (store.bytes != bytes_ || differs(place, store.new_value.data())) return false;
  last_read_ = nullptr;
  miss(store, "lane", "__syncwarp");
  return true;
}

bool Accesses::misses_store_of_block(const Place& place) {
  const auto found = grid_.unfenced_stores.find(place.address());
  if (found == grid_.unfenced_stores.end() || found->second.writer == block_.number() ||
      found->second.bytes != bytes_)
    return false;
  miss(grid_.unfenced_stores.extract(found).mapped(), "block", "fence");
  return true;
}

void Accesses::begin_release(races::Scope scope) {
  release_ = scope;
  block_.fence(warp_, scope);
}

void Accesses::signal(const Place& place) const {
  // A thread that sees a release is ordered after that store too, and so may reset the word.
  if (release_) races::fence(warp_.index(), *release_);
  races::release(place.address());
}

void Accesses::note_strong_store(int lane, const Place& place, const void* value) const {
  check_scope(place, /*writes=*/true);
  note<AccessKind::kAtomic>(place, bytes_);
  signal(place);
  if (bytes_ > sizeof(stale_value_)) return;
  UnseenStore store{.writer = static_cast<uint64_t>(lane), .pc = pc_, .bytes = bytes_};
  std::memcpy(store.old_value.data(), place.data, bytes_);
  std::memcpy(store.new_value.data(), value, bytes_);
  if (!grid_.kernel->is_from_triton) warp_.unsynced_stores.insert_or_assign(place.address(), store);
  store.writer = block_.number();
  if (place.space == Space::kGlobal) block_.note_unfenced_store(place.address(), store);
}

void Accesses::update(int lane, uint64_t address, Update kind,
                      const std::function<void(std::byte*, bool)>& compute) {
  const Place place = locate(lane, address, bytes_, "an atomic");
  if (!place.is_watched()) refuse(lane, "an atomic", bytes_, "on local memory");
  note_junk(place);
  if (kind != Update::kReduction) {
    races::acquire(place.address());
    warp_.note_poll(place.address());
  }
  check_scope(place, /*writes=*/true);
  if (kind == Update::kFetch) races::forget_atomics(place.address(), bytes_);
  // A compare-and-swap checks a value that a plain read has got, so the two do not race.
  kind == Update::kCompareAndSwap ? note<AccessKind::kAtomicRead>(place, bytes_)
                                  : note<AccessKind::kAtomic>(place, bytes_);
  signal(place);
  grid_.unfenced_stores.erase(place.address());
  warp_.unsynced_stores.erase(place.address());
  std::array<std::byte, 16> value{};
  std::memcpy(value.data(), place.data, bytes_);
  compute(value.data(), place.space == Space::kGlobal);
  put(place, value.data(), differs(place, value.data()));
}

}  // namespace kvassay::emulator::ptx
