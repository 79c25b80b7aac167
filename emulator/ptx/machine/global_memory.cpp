#include "emulator/ptx/machine/global_memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {
namespace {

CallMemory call_memory;
std::function<Interval(uintptr_t)> find_tensor;
std::vector<Interval> found_tensors;

Interval tensor_around(uintptr_t address) {
  for (const Interval& tensor : found_tensors) {
    if (tensor.holds(address)) return tensor;
  }
  return find_tensor ? found_tensors.emplace_back(find_tensor(address)) : Interval();
}

bool are_in_one_block(uintptr_t one, uintptr_t other) {
  return std::ranges::any_of(call_memory.blocks, [&](const Interval& block) {
    return block.holds(one) && block.holds(other);
  });
}

}  // namespace

void set_call_memory(CallMemory memory) { call_memory = std::move(memory); }
void set_tensor_finder(std::function<Interval(uintptr_t)> find) { find_tensor = std::move(find); }
void forget_found_tensors() { found_tensors.clear(); }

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
  if (allocation.empty()) return tensor_around(address);
  const auto begin = reinterpret_cast<uintptr_t>(allocation.data());
  return {begin, begin + allocation.size()};
}

std::string describe_stray_address(uintptr_t address, Interval latest) {
  constexpr uintptr_t kNearBytes = 1 << 20;
  for (const intptr_t step : {-1, -16, -256, 16, 256}) {
    if (latest.end == 0) latest = usable_bytes_around(address + step);
  }
  const bool is_past = address >= latest.end;
  const uintptr_t edge = is_past ? latest.end : latest.begin - 1;
  const uintptr_t distance = is_past ? address - edge : edge - address;
  const bool is_near = latest.end != 0 && distance < kNearBytes;
  if (call_memory.describe) {
    // An access that has run far out of its own tensor may lie nearer to another.
    const std::string at_edge =
        is_near && !are_in_one_block(address, edge) ? call_memory.describe(edge) : "";
    if (!at_edge.empty() && !at_edge.starts_with("in a gap"))
      return fmt::format("{}, at byte {}", at_edge.substr(0, at_edge.find(", ")), distance);
    if (std::string in_call = call_memory.describe(address); !in_call.empty()) return in_call;
  }
  if (!is_near) return "outside every tensor";
  return fmt::format("{} of a tensor or an allocation, at its byte {}; it has {} bytes",
                     is_past ? "past the end" : "before the start",
                     static_cast<intptr_t>(address - latest.begin), latest.end - latest.begin);
}

}  // namespace kvassay::emulator::ptx
