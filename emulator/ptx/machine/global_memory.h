// Which bytes a kernel may touch, each named by the host's own address for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace kvassay::emulator::ptx {

struct Interval {
  bool holds(uintptr_t address, size_t bytes = 1) const {
    return address >= begin && address < end && bytes <= end - address;
  }

  uintptr_t begin = 0;
  uintptr_t end = 0;
};

// The memory of a call. Kernels may also use what the runtime has allocated.
struct CallMemory {
  std::vector<Interval> blocks = {};
  std::vector<Interval> gaps =
      {};  // The parts of the blocks that are no tensor's, in ascending order.
  // Such as "past the end of out, at byte 0", for an address in a block. It is empty for any other.
  std::function<std::string(uintptr_t)> describe = {};
};

void set_call_memory(CallMemory memory);
// Finds a framework's tensor for an address that is in none of those. Its result may be empty.
void set_tensor_finder(std::function<Interval(uintptr_t)> find);
void forget_found_tensors();  // Between two launches, the framework may free them.

// The bytes round an address that may be touched. Empty if the address itself may not be.
Interval usable_bytes_around(uintptr_t address);
// `latest` is where the same instruction has last been right, and may be empty. It is then
// described by any tensor nearby.
std::string describe_stray_address(uintptr_t address, Interval latest);

}  // namespace kvassay::emulator::ptx
