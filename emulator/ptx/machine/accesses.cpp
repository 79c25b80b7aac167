#include "emulator/ptx/machine/accesses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/runtime/device_address.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

using AccessKind = Access::Kind;

namespace {

// With a size that it knows, the compiler copies and compares without a call.
[[gnu::always_inline]] inline auto with_common_sizes(size_t bytes, const auto& act) {
  if (bytes == 16) return act(std::integral_constant<size_t, 16>());
  if (bytes == 4) return act(std::integral_constant<size_t, 4>());
  return act(bytes);
}

}  // namespace

Accesses::~Accesses() {
  // Triton keeps the lanes of a warp together.
  if (grid_.kernel->is_from_triton) races::warp_synced(warp_.index(), kAllLanes);
}

void Accesses::refuse(int lane, const char* kind, size_t bytes, const std::string& where) const {
  warp_.fault(lane, fmt::format("{} {}", kind, where.substr(0, where.find(", "))),
              fmt::format("{} of {} bytes {}", kind, bytes, where));
}

// With kGeneric it takes the space from the instruction, or else from the address.
template <Space kSpace>
[[gnu::always_inline]] inline Accesses::Place Accesses::locate_in(int lane, uint64_t address,
                                                                  size_t bytes, const char* kind) {
  const Space given = kSpace == Space::kGeneric ? space_ : kSpace;
  const Space space = given == Space::kGeneric ? space_of(address) : given;
  const size_t offset = static_cast<uint32_t>(address);
  if ((address & (bytes_ - 1)) != 0) [[unlikely]] {
    refuse(
        lane, kind, bytes_,
        fmt::format("at a misaligned address, {} past a multiple of {}", address % bytes_, bytes_));
  }
  if (space == Space::kGlobal) {
    address = host_address(address);
    Interval& bounds = grid_.latest_bounds[pc_];
    if (!bounds.holds(address, bytes)) [[unlikely]] {
      const Interval latest = std::exchange(bounds, usable_bytes_around(address));
      if (!bounds.holds(address, bytes))
        refuse(lane, kind, bytes,
               bounds.holds(address) ? describe_stray_address(bounds.end, bounds)
                                     : describe_stray_address(address, latest));
    }
    return {std::bit_cast<std::byte*>(address), space};
  }
  if (space == Space::kShared) {
    std::vector<SharedByte>& states = block_.shared_states;
    if (offset + bytes > states.size() || states[offset] == SharedByte::kOutside ||
        states[offset + bytes - 1] == SharedByte::kOutside) [[unlikely]]
      refuse(lane, kind, bytes,
             fmt::format("outside the block's shared memory, at its address {}", offset));
    return {&block_.shared_memory[offset], space, &states[offset]};
  }
  const bool is_local = space == Space::kLocal;
  if (offset + bytes > (is_local ? grid_.kernel->local_bytes : grid_.parameters.size()))
      [[unlikely]]
    refuse(lane, kind, bytes,
           is_local ? "outside the thread's local memory" : "outside the kernel's parameters");
  return {(is_local ? warp_.local_memory(lane) : grid_.parameters.data()) + offset, space};
}

[[gnu::always_inline]] inline Accesses::Place Accesses::locate(int lane, uint64_t address,
                                                               size_t bytes, const char* kind) {
  races::switch_to_thread(warp_.thread(lane));
  return locate_in<Space::kGeneric>(lane, address, bytes, kind);
}

template <AccessKind kKind>
void Accesses::note(const Place& place, size_t bytes) const {
  races::note_access<kKind>(place.address(), bytes, code(), place.space == Space::kShared);
}

// Kernels often read junk that reaches no result, so this is no fault by itself.
void Accesses::note_junk(const Place& place) const {
  if (place.states == nullptr || *place.states == SharedByte::kWritten || !grid_.remark.empty())
      [[likely]]
    return;
  grid_.remark =
      fmt::format("At {}, the kernel read shared memory {}.", grid_.kernel->source_line(pc_),
                  *place.states == SharedByte::kUnwritten
                      ? "that it had not written"
                      : "before it had waited for an asynchronous copy to it");
}

void Accesses::check_scope(const Place& place, bool writes) const {
  if (place.space != Space::kGlobal) return;
  const auto scope = coherence_ == Coherence::kBlock ? races::Scope::kBlock : races::Scope::kDevice;
  races::check_scope(place.address(), code(), scope, writes);
}

const std::byte* Accesses::read_part(int lane, uint64_t address, size_t bytes) {
  const Place place = locate(lane, address, bytes, "a read");
  if (!place.is_watched()) return place.data;
  if (is_strong() && misses_store_of_lane(lane, place)) return stale_value_.data();
  // Lanes that read one value in one instruction get it at one time.
  if (std::exchange(last_read_, place.data) == place.data)
    return is_stale_ ? stale_value_.data() : place.data;
  note_junk(place);
  if (!is_strong()) {
    ++grid_.ordinary_reads;
    if (coherence_ == Coherence::kReadOnly)
      races::check_cached_read(place.address(), bytes, code());
    note<AccessKind::kRead>(place, bytes);
    return place.data;
  }
  warp_.note_poll(place.address());
  is_stale_ = misses_store_of_block(place);
  if (is_stale_) return stale_value_.data();
  races::acquire(place.address());
  check_scope(place, /*writes=*/false);
  note<AccessKind::kAtomicRead>(place, bytes);
  return place.data;
}

void Accesses::check_proxy_fence(int lane, uint64_t address) const {
  if (const auto store = block_.proxy_fences.unfenced_store_at(static_cast<uint32_t>(address))) {
    warp_.fault(lane, "a missing fence.proxy.async",
                fmt::format("an asynchronous read of shared memory may miss the store at {}",
                            grid_.kernel->source_line(*store)));
  }
}

const std::byte* Accesses::read_by_proxy(int lane, uint64_t address) {
  const std::byte* data = read(lane, address);
  check_proxy_fence(lane, address);
  return data;
}

// The lane of each place is its index under `lane_mask`.
template <Space kSpace>
Lanes<const std::byte*> Accesses::read_many(Mask places, const Lanes<uint64_t>& addresses,
                                            int lane_mask) {
  Lanes<const std::byte*> data;
  Lanes<races::ThreadAccess> reads;
  size_t count = 0;
  const int first_thread = warp_.thread(0);
  const std::byte* last = nullptr;
  for (; places != 0; places &= places - 1) {
    const int index = std::countr_zero(places);
    const Place place = locate_in<kSpace>(index & lane_mask, addresses[index], bytes_, "a read");
    data[index] = place.data;
    // Lanes that read one value in one instruction get it at one time.
    if (std::exchange(last, place.data) == place.data) continue;
    if (kSpace == Space::kShared && *place.states != SharedByte::kWritten) note_junk(place);
    reads[count++] = {place.address(), first_thread + (index & lane_mask)};
  }
  ++grid_.ordinary_reads;
  const std::span noted(reads.data(), count);
  for (const auto& [begin, thread] : coherence_ == Coherence::kReadOnly ? noted : noted.first(0)) {
    races::switch_to_thread(thread);
    races::check_cached_read(begin, bytes_, code());
  }
  races::note_accesses<AccessKind::kRead>(noted, bytes_, code(), kSpace == Space::kShared);
  return data;
}

Lanes<const std::byte*> Accesses::read_lanes(Mask lanes, const Lanes<uint64_t>& addresses) {
  return space_ == Space::kShared ? read_many<Space::kShared>(lanes, addresses, kWarpSize - 1)
                                  : read_many<Space::kGlobal>(lanes, addresses, kWarpSize - 1);
}

Lanes<const std::byte*> Accesses::read_as_first_lane(const Lanes<uint64_t>& addresses, int count) {
  return read_many<Space::kShared>(kAllLanes >> (kWarpSize - count), addresses, 0);
}

Lanes<const std::byte*> Accesses::read_by_proxy(const Lanes<uint64_t>& addresses, int count) {
  const Lanes<const std::byte*> data = read_as_first_lane(addresses, count);
  for (int index = 0; index < count; ++index) check_proxy_fence(0, addresses[index]);
  return data;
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

bool Accesses::differs(const Place& place, const void* value) const {
  return with_common_sizes(bytes_,
                           [&](auto bytes) { return std::memcmp(place.data, value, bytes) != 0; });
}

void Accesses::put(const Place& place, const void* value, bool is_new) const {
  if (is_new) ++grid_.stores;
  with_common_sizes(bytes_, [&](auto bytes) {
    std::memcpy(place.data, value, bytes);
    if (place.states != nullptr) std::fill_n(place.states, size_t{bytes}, SharedByte::kWritten);
  });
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

// Gives false if no thread could tell that the store has happened, since it repeats the value.
bool Accesses::begin_store(int lane, const Place& place, uint64_t address, bool is_new) {
  if (place.states != nullptr) {
    if (*place.states == SharedByte::kBeingCopied) [[unlikely]]
      warp_.fault(lane, "a write to shared memory before an asynchronous copy to it has ended");
    block_.proxy_fences.note_store(static_cast<uint32_t>(address), pc_);
  }
  const bool shows = is_new || (place.states != nullptr && *place.states != SharedByte::kWritten);
  if (shows) last_written_ = place.data;
  return shows;
}

void Accesses::note_repeated_write(int lane, const Place& place) const {
  const bool is_shared = place.space == Space::kShared;
  races::switch_to_thread(warp_.thread(lane));
  // Triton keeps the lanes of a warp together.
  if (place.data == last_written_ && !grid_.kernel->is_from_triton)
    races::check_duplicate_write(place.address(), bytes_, code(), is_shared);
  races::note_repeated_write(place.address(), bytes_, is_shared);
}

void Accesses::write(int lane, uint64_t address, const void* value) {
  const Place place = locate(lane, address, bytes_, "a write");
  if (!place.is_watched()) return void(std::memcpy(place.data, value, bytes_));
  const bool is_new = differs(place, value);
  const bool shows = begin_store(lane, place, address, is_new);
  if (is_strong()) {
    note_strong_store(lane, place, value);
  } else if (shows) {
    note<AccessKind::kWrite>(place, bytes_);
  } else {
    note_repeated_write(lane, place);
  }
  put(place, value, is_new);
}

void Accesses::write_lanes(Mask lanes, const Lanes<uint64_t>& addresses, const std::byte* values,
                           size_t stride) {
  const bool is_shared = space_ == Space::kShared;
  Lanes<races::ThreadAccess> writes;
  size_t count = 0;
  const auto note_writes = [&] {
    races::note_accesses<AccessKind::kWrite>({writes.data(), std::exchange(count, 0)}, bytes_,
                                             code(), is_shared);
  };
  for_each_lane(lanes, [&](int lane) {
    const Place place = locate_in<Space::kGeneric>(lane, addresses[lane], bytes_, "a write");
    const std::byte* value = values + lane * stride;
    const bool is_new = differs(place, value);
    if (begin_store(lane, place, addresses[lane], is_new)) {
      writes[count++] = {place.address(), warp_.thread(lane)};
    } else {
      if (count > 0) note_writes();  // The write that this one repeats may be among them.
      note_repeated_write(lane, place);
    }
    put(place, value, is_new);
  });
  note_writes();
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

void Accesses::fill_with_junk(const Place& place, uint64_t address) const {
  block_.proxy_fences.note_copy(static_cast<uint32_t>(address));
  with_common_sizes(bytes_, [&](auto bytes) {
    std::fill_n(place.data, size_t{bytes}, grid_.junk);
    std::fill_n(place.states, size_t{bytes}, SharedByte::kBeingCopied);
  });
}

void Accesses::begin_copy(int lane, uint64_t address) {
  const Place place = locate(lane, address, bytes_, "a write");
  note<AccessKind::kWrite>(place, bytes_);
  fill_with_junk(place, address);
}

void Accesses::write_shared(Mask lanes, const Lanes<uint64_t>& addresses, const auto& act) {
  Lanes<races::ThreadAccess> writes;
  size_t count = 0;
  for_each_lane(lanes, [&](int lane) {
    const Place place = locate_in<Space::kShared>(lane, addresses[lane], bytes_, "a write");
    writes[count++] = {place.address(), warp_.thread(lane)};
    act(lane, place);
  });
  races::note_accesses<AccessKind::kWrite>({writes.data(), count}, bytes_, code(),
                                           /*is_shared=*/true);
}

void Accesses::begin_copies(Mask lanes, const Lanes<uint64_t>& addresses) {
  write_shared(lanes, addresses,
               [&](int lane, const Place& place) { fill_with_junk(place, addresses[lane]); });
}

void Accesses::finish_copies(Mask lanes, const AsyncCopies& copies) {
  blame(copies.pc);
  write_shared(lanes, copies.destinations, [&](int lane, const Place& place) {
    put(place, copies.data[lane].data(), differs(place, copies.data[lane].data()));
  });
}

void Accesses::make_barrier(int lane, uint64_t address, int64_t arrivals) {
  const Place place = locate(lane, address, bytes_, "a write");
  if (place.space != Space::kShared) warp_.fault(lane, "an mbarrier outside shared memory");
  if (arrivals < 1 || arrivals > MemoryBarrier::kMostCount)
    warp_.fault(lane, "an mbarrier with an invalid count", fmt::format("it is {}", arrivals));
  note<AccessKind::kAtomic>(place, bytes_);
  block_.memory_barriers.insert_or_assign(static_cast<uint32_t>(address),
                                          MemoryBarrier(block_, arrivals));
}

MemoryBarrier& Accesses::barrier(int lane, uint64_t address) {
  const Place place = locate(lane, address, bytes_, "a read");
  const auto found = block_.memory_barriers.find(static_cast<uint32_t>(address));
  if (place.space != Space::kShared || found == block_.memory_barriers.end())
    warp_.fault(lane, "a use of an mbarrier that has not been initialised");
  return found->second;
}

}  // namespace kvassay::emulator::ptx
