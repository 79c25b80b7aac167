// Host code may not use a pointer to a GPU's memory. So the PTX machine hands out addresses with a
// bit set that no address of the process has, and host code that uses one crashes, as it would
// beside a GPU. Kernels and the runtime's copies take the bit off again.
#pragma once

#include <bit>
#include <cstdint>

namespace kvassay::emulator {

inline constexpr uintptr_t kDeviceBit = uintptr_t{1} << 47;

template <class Address>
Address device_address(Address address) {
  const auto bits = std::bit_cast<uintptr_t>(address);
  return std::bit_cast<Address>(bits == 0 ? 0 : bits | kDeviceBit);
}

template <class Address>
Address host_address(Address address) {
  return std::bit_cast<Address>(std::bit_cast<uintptr_t>(address) & ~kDeviceBit);
}

}  // namespace kvassay::emulator
