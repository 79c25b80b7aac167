// Makes the accesses of asynchronous copies, of the async proxy, and of mbarriers.
#include <fmt/format.h>

#include <algorithm>

#include "emulator/ptx/machine/access_places.h"
#include "emulator/ptx/machine/accesses.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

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

Lanes<const std::byte*> Accesses::read_by_proxy(const Lanes<uint64_t>& addresses, int count) {
  const Lanes<const std::byte*> data = read_as_first_lane(addresses, count);
  for (int index = 0; index < count; ++index) check_proxy_fence(0, addresses[index]);
  return data;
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
