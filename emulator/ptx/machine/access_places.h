// Finds the place of an access, and checks its alignment and its bounds. Every kind of access does
// that for each lane, so the files that define `Accesses` get these functions inline.
#pragma once

#include <fmt/format.h>

#include <bit>
#include <type_traits>
#include <utility>

#include "emulator/ptx/machine/accesses.h"
#include "emulator/runtime/device_address.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

using AccessKind = Access::Kind;

// With a size that it knows, the compiler copies and compares without a call.
[[gnu::always_inline]] inline auto with_common_sizes(size_t bytes, const auto& act) {
  if (bytes == 16) return act(std::integral_constant<size_t, 16>());
  if (bytes == 4) return act(std::integral_constant<size_t, 4>());
  return act(bytes);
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

}  // namespace kvassay::emulator::ptx
