#include "emulator/ptx/machine/accesses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

using AccessKind = Access::Kind;

Accesses::~Accesses() {
  // Triton keeps the lanes of a warp together.
  if (grid_.kernel->is_from_triton) races::warp_synced(warp_.index(), kAllLanes);
}

void Accesses::refuse(int lane, const char* kind, size_t bytes, const std::string& where) const {
  warp_.fault(lane, fmt::format("{} {}", kind, where.substr(0, where.find(", "))),
              fmt::format("{} of {} bytes {}", kind, bytes, where));
}

[[gnu::always_inline]] inline Accesses::Place Accesses::locate(int lane, uint64_t address,
                                                               size_t bytes, const char* kind) {
  const Space space = space_ == Space::kGeneric ? space_of(address) : space_;
  const size_t offset = static_cast<uint32_t>(address);
  if ((address & (bytes_ - 1)) != 0) [[unlikely]] {
    refuse(
        lane, kind, bytes_,
        fmt::format("at a misaligned address, {} past a multiple of {}", address % bytes_, bytes_));
  }
  if (space == Space::kGlobal) {
    Interval& bounds = grid_.latest_bounds[warp_.pc()];
    if (!bounds.holds(address, bytes)) [[unlikely]] {
      bounds = usable_bytes_around(address);
      if (!bounds.holds(address, bytes))
        refuse(lane, kind, bytes,
               describe_stray_address(bounds.holds(address) ? bounds.end : address));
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

template <AccessKind kKind>
void Accesses::note(int lane, const Place& place, size_t bytes, uint32_t pc) const {
  races::switch_to_thread(warp_.thread(lane));
  races::note_access<kKind>(place.address(), bytes, grid_.kernel->first_code + pc,
                            place.space == Space::kShared);
}

// Kernels often read junk that reaches no result, so this is no fault by itself.
void Accesses::note_junk(const Place& place) const {
  if (place.states == nullptr || *place.states == SharedByte::kWritten || !grid_.remark.empty())
      [[likely]]
    return;
  grid_.remark =
      fmt::format("At {}, the kernel read shared memory {}.", grid_.kernel->source_line(warp_.pc()),
                  *place.states == SharedByte::kUnwritten
                      ? "that it had not written"
                      : "before it had waited for an asynchronous copy to it");
}

const std::byte* Accesses::read_part(int lane, uint64_t address, size_t bytes) {
  const Place place = locate(lane, address, bytes, "a read");
  // Lanes that read one value in one instruction get it at one time.
  if (!place.is_watched()) return place.data;
  if (std::exchange(last_read_, place.data) == place.data)
    return is_stale_ ? stale_value_.data() : place.data;
  note_junk(place);
  if (!is_strong_) {
    note<AccessKind::kRead>(lane, place, bytes, warp_.pc());
    return place.data;
  }
  warp_.note_poll(place.address());
  is_stale_ = take_stale_value(place);
  if (is_stale_) return stale_value_.data();
  races::switch_to_thread(warp_.thread(lane));
  races::acquire(place.address());
  note<AccessKind::kAtomicRead>(lane, place, bytes, warp_.pc());
  return place.data;
}

// Only the first reader gets it, so that a loop which waits for the store ends.
bool Accesses::take_stale_value(const Place& place) {
  const auto found = grid_.unfenced_stores.find(place.address());
  if (found == grid_.unfenced_stores.end()) return false;
  const UnfencedStore store = found->second;
  if (store.block == block_.number() || store.bytes != bytes_) return false;
  grid_.unfenced_stores.erase(found);
  ++grid_.stores;
  stale_value_ = store.old_value;
  if (grid_.remark.empty()) {
    grid_.remark = fmt::format(
        "At {}, the kernel did not yet see another block's store at {}, which no fence has "
        "followed.",
        grid_.kernel->source_line(warp_.pc()), grid_.kernel->source_line(store.pc));
  }
  return true;
}

void Accesses::change(const Place& place, const void* value) const {
  if (std::memcmp(place.data, value, bytes_) != 0) ++grid_.stores;
  std::memcpy(place.data, value, bytes_);
  if (place.states != nullptr) std::fill_n(place.states, bytes_, SharedByte::kWritten);
}

void Accesses::write(int lane, uint64_t address, const void* value) {
  const Place place = locate(lane, address, bytes_, "a write");
  if (!place.is_watched()) return void(std::memcpy(place.data, value, bytes_));
  const bool holds_junk = place.states != nullptr && *place.states != SharedByte::kWritten;
  if (is_strong_) {
    note<AccessKind::kAtomic>(lane, place, bytes_, warp_.pc());
    races::release(place.address());
    if (place.space == Space::kGlobal && bytes_ <= sizeof(stale_value_)) {
      UnfencedStore store{block_.number(), warp_.pc(), bytes_, {}};
      std::memcpy(store.old_value.data(), place.data, bytes_);
      block_.note_unfenced_store(place.address(), store);
    }
  } else if (holds_junk || std::memcmp(place.data, value, bytes_) != 0) {
    note<AccessKind::kWrite>(lane, place, bytes_, warp_.pc());
  } else {
    races::switch_to_thread(warp_.thread(lane));
    races::note_repeated_write(place.address(), bytes_, place.space == Space::kShared);
  }
  change(place, value);
}

void Accesses::update(int lane, uint64_t address, Update kind,
                      const std::function<void(std::byte*, bool)>& compute) {
  const Place place = locate(lane, address, bytes_, "an atomic");
  if (!place.is_watched()) refuse(lane, "an atomic", bytes_, "on local memory");
  note_junk(place);
  races::switch_to_thread(warp_.thread(lane));
  if (kind != Update::kReduction) {
    races::acquire(place.address());
    warp_.note_poll(place.address());
  }
  // A compare-and-swap checks a value that a plain read has got, so the two do not race.
  kind == Update::kCompareAndSwap ? note<AccessKind::kAtomicRead>(lane, place, bytes_, warp_.pc())
                                  : note<AccessKind::kAtomic>(lane, place, bytes_, warp_.pc());
  races::release(place.address());
  grid_.unfenced_stores.erase(place.address());
  std::array<std::byte, 16> value{};
  std::memcpy(value.data(), place.data, bytes_);
  compute(value.data(), place.space == Space::kGlobal);
  change(place, value.data());
}

void Accesses::begin_copy(int lane, uint64_t address) {
  const Place place = locate(lane, address, bytes_, "a write");
  note<AccessKind::kWrite>(lane, place, bytes_, warp_.pc());
  std::fill_n(place.data, bytes_, grid_.junk);
  std::fill_n(place.states, bytes_, SharedByte::kBeingCopied);
}

void Accesses::finish_copy(const AsyncCopy& copy) {
  bytes_ = copy.bytes;
  const Place place = locate(copy.lane, copy.destination, bytes_, "a write");
  note<AccessKind::kWrite>(copy.lane, place, bytes_, copy.pc);
  change(place, copy.data.data());
}

}  // namespace kvassay::emulator::ptx
