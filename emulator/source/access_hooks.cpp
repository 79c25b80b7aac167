#include "emulator/source/access_hooks.h"

#include <emulator_hooks.h>
#include <sanitizer/common_interface_defs.h>
#include <array>
#include <cstring>
#include <string_view>

#include "emulator/runtime/races.h"
#include "emulator/source/module.h"
#include "emulator/source/shared_memory.h"

namespace kvassay::emulator {
namespace {

using Kind = Access::Kind;

bool is_in_atomic = false;

template <Kind kKind>
[[gnu::always_inline]] inline void note(const void* pointer, size_t bytes, const void* code) {
  // Only the thread's own stack lies this near its frame, since each fiber has guard pages.
  constexpr uintptr_t kStackReach = 64 << 10;
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (races::watched_thread < 0 || address - frame < kStackReach || is_in_atomic) return;
  const bool is_static = program.image.holds(pointer) || kernels.image.holds(pointer);
  if (is_static && !is_shared_memory(pointer)) return;
  const auto offset =
      static_cast<uint32_t>(static_cast<const std::byte*>(code) - kernels.image.begin);
  races::note_access<kKind>(address, bytes, offset, is_static);
}

}  // namespace

std::string source_line(uint32_t code) {
  std::array<char, 4096> frames{};  // One after another, the innermost first.
  __sanitizer_symbolize_pc(kernels.image.begin + code, "%s:%l", frames.data(), frames.size() - 1);
  for (const char* frame = frames.data(); *frame != '\0'; frame += std::strlen(frame) + 1) {
    const std::string_view text = frame;
    if (text.find(".cu:") != std::string_view::npos ||
        text.find(".cuh:") != std::string_view::npos) {
      return std::string(text.substr(text.rfind('/') + 1));
    }
  }
  return "";
}

void begin_atomic(const void* address, size_t bytes) {
  note<Kind::kAtomic>(address, bytes, __builtin_return_address(0));
  is_in_atomic = true;
}

void end_atomic() { is_in_atomic = false; }

void note_write(const void* address, size_t bytes, const void* code) {
  note<Kind::kWrite>(address, bytes, code);
}

// What -fsanitize-coverage=trace-loads,trace-stores calls.
#define KVASSAY_TRACE(bytes)                                          \
  extern "C" void __sanitizer_cov_load##bytes(const void* address) {  \
    note<Kind::kRead>(address, bytes, __builtin_return_address(0));   \
  }                                                                   \
  extern "C" void __sanitizer_cov_store##bytes(const void* address) { \
    note<Kind::kWrite>(address, bytes, __builtin_return_address(0));  \
  }
KVASSAY_TRACE(1)
KVASSAY_TRACE(2)
KVASSAY_TRACE(4)
KVASSAY_TRACE(8)
KVASSAY_TRACE(16)
#undef KVASSAY_TRACE

// Those miss the copies of whole structs, which go through ASan. The linker sends them here
// instead.
extern "C" void* __wrap___asan_memcpy(void* to, const void* from, size_t bytes) {
  note<Kind::kRead>(from, bytes, __builtin_return_address(0));
  note<Kind::kWrite>(to, bytes, __builtin_return_address(0));
  return std::memcpy(to, from, bytes);
}

extern "C" void* __wrap___asan_memset(void* to, int value, size_t bytes) {
  note<Kind::kWrite>(to, bytes, __builtin_return_address(0));
  return std::memset(to, value, bytes);
}

}  // namespace kvassay::emulator
