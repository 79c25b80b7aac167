// Makes the loads and stores, of one lane or of many at once.
#include "emulator/ptx/machine/accesses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/ptx/machine/access_places.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

Accesses::~Accesses() {
  // Triton keeps the lanes of a warp together.
  if (grid_.kernel->is_from_triton) races::warp_synced(warp_.index(), kAllLanes);
}

void Accesses::refuse(int lane, const char* kind, size_t bytes, const std::string& where) const {
  warp_.fault(lane, fmt::format("{} {}", kind, where.substr(0, where.find(", "))),
              fmt::format("{} of {} bytes {}", kind, bytes, where));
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

}  // namespace kvassay::emulator::ptx
