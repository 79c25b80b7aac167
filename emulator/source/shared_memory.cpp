#include "emulator/source/shared_memory.h"

#include <emulator_hooks.h>
#include <sanitizer/asan_interface.h>

#include <array>
#include <cstdint>

#include "emulator/runtime/state.h"
#include "emulator/source/module.h"

namespace kvassay::emulator {
namespace {

constexpr size_t kRedZoneBytes = 4096;

struct DynamicMemory {
  DynamicMemory() { __asan_poison_memory_region(storage.data(), storage.size()); }
  std::byte* begin() { return storage.data() + kRedZoneBytes; }

  alignas(1024) std::array<std::byte, kMaxSharedBytes + 2 * kRedZoneBytes> storage{};
  size_t bytes = 0;
};

DynamicMemory dynamic_memory;

// Byte by byte in name only: the compiler widens it. It must not become a call of memset, whose
// interceptor would report the red zones between the shared variables.
__attribute__((no_builtin("memset"))) void fill_unchecked(std::byte* begin, const std::byte* end) {
  // An integer of -1 is often harmless, so some schedules get a huge one.
  const auto poison = config().schedule_seed % 4 == 3 ? std::byte{0x7F} : std::byte{kSharedPoison};
  for (; begin != end; ++begin) *begin = poison;
}

}  // namespace

void size_dynamic_shared_memory(size_t bytes) {
  __asan_poison_memory_region(dynamic_memory.begin(), dynamic_memory.bytes);
  __asan_unpoison_memory_region(dynamic_memory.begin(), bytes);
  dynamic_memory.bytes = bytes;
}

void poison_shared_memory() {
  fill_unchecked(kernels.shared.begin, kernels.shared.end);
  fill_unchecked(dynamic_memory.begin(), dynamic_memory.begin() + dynamic_memory.bytes);
}

bool is_shared_memory(const void* address) {
  return kernels.shared.holds(address) ||
         Span{dynamic_memory.storage.begin(), dynamic_memory.storage.end()}.holds(address);
}

void* dynamic_shared_memory() { return dynamic_memory.begin(); }

}  // namespace kvassay::emulator
