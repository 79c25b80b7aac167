#include "emulator/ptx/machine/global_memory.h"

#include <algorithm>
#include <utility>

#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {
namespace {

CallMemory call_memory;
std::function<Interval(uintptr_t)> find_tensor;

}  // namespace

void set_call_memory(CallMemory memory) { call_memory = std::move(memory); }
void set_tensor_finder(std::function<Interval(uintptr_t)> find) { find_tensor = std::move(find); }

Interval usable_bytes_around(uintptr_t address) {
  for (Interval usable : call_memory.blocks) {
    if (!usable.holds(address)) continue;
    const std::vector<Interval>& gaps = call_memory.gaps;
    const auto next = std::ranges::upper_bound(gaps, address, {}, &Interval::end);
    if (next != gaps.end()) usable.end = std::min(usable.end, next->begin);
    if (next != gaps.begin()) usable.begin = std::max(usable.begin, std::prev(next)->end);
    return usable.holds(address) ? usable : Interval();
  }
  const std::span<const std::byte> allocation =
      allocation_around(std::bit_cast<const void*>(address));
  if (allocation.empty()) return find_tensor ? find_tensor(address) : Interval();
  const auto begin = reinterpret_cast<uintptr_t>(allocation.data());
  return {begin, begin + allocation.size()};
}

std::string describe_stray_address(uintptr_t address) {
  return call_memory.describe ? call_memory.describe(address) : "outside every tensor";
}

}  // namespace kvassay::emulator::ptx
