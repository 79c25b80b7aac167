#include "emulator/runtime/races.h"

#include <emulator_hooks.h>
#include <sanitizer/common_interface_defs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

#include "emulator/runtime/emulator.h"
#include "emulator/runtime/fault.h"
#include "emulator/runtime/shadow_memory.h"
#include "emulator/source/block.h"
#include "emulator/source/module.h"
#include "emulator/source/shared_memory.h"

namespace kvassay::emulator {
namespace {

using Kind = Access::Kind;

// Blocks run one after another, so a time also tells which block an access was in.
struct Clock {
  uint32_t now = 1;
  uint32_t launch_start = 1;
  uint32_t block_start = 1;
  uint32_t block_sync = 1;
  std::array<uint32_t, kMaxBlockThreads / kWarpSize> warp_sync{};
  // By thread and lane: up to when that lane's accesses are ordered by syncs of part of the warp.
  std::array<std::array<uint32_t, kWarpSize>, kMaxBlockThreads> lane_sync{};
};

// Enough to tell of one fault, beside all the races that a contract may allow.
constexpr size_t kMostRaces = size_t{1} << 20;

Clock ticks;
ShadowMemory shadow;
std::vector<Race> global_races;
int watched_thread = -1;
bool is_in_atomic = false;

bool is_ordered(const Access& earlier, uint32_t horizon) {
  if (earlier.time < horizon) return true;
  if (earlier.time < ticks.block_start) return false;
  if (earlier.time < ticks.block_sync || earlier.thread == watched_thread) return true;
  const int warp = watched_thread / kWarpSize;
  return earlier.thread / kWarpSize == warp &&
         earlier.time < std::max(ticks.warp_sync[warp],
                                 ticks.lane_sync[watched_thread][earlier.thread % kWarpSize]);
}

std::string source_line(uint32_t code) {
  std::array<char, 4096> frames{};  // One after another, the innermost first.
  __sanitizer_symbolize_pc(kernels.image.begin + code, "%s:%l", frames.data(), frames.size() - 1);
  for (const char* frame = frames.data(); *frame != '\0'; frame += std::strlen(frame) + 1) {
    const std::string_view text = frame;
    if (text.find(".cu:") != std::string_view::npos ||
        text.find(".cuh:") != std::string_view::npos) {
      return " at " + std::string(text.substr(text.rfind('/') + 1));
    }
  }
  return "";
}

std::string describe(const Access& access) {
  constexpr std::array<const char*, 3> kNames{"a read", "a write", "an atomic"};
  return kNames.at(static_cast<size_t>(access.kind)) + source_line(access.code) + " by thread " +
         std::to_string(access.thread);
}

[[gnu::noinline]] void report(uintptr_t word, const Access& earlier, const Access& later,
                              bool is_shared) {
  const uintptr_t address = word + std::countr_zero<unsigned>(earlier.bytes & later.bytes);
  const Race race{address, earlier, later, earlier.time >= ticks.block_start};
  if (is_shared) fault("a race on shared memory", race.describe());
  if (global_races.size() < kMostRaces) global_races.push_back(race);
}

template <Kind kKind>
void note_word(uintptr_t word, const Access& access, bool is_shared) {
  const uint32_t horizon = is_shared ? ticks.block_start : ticks.launch_start;
  const auto check = [&](const Access& earlier) {
    if (!is_ordered(earlier, horizon) && (earlier.bytes & access.bytes) != 0)
      report(word, earlier, access, is_shared);
  };
  ShadowMemory::Cell& cell = shadow.cell(word);
  check(cell.write);
  if (kKind != Kind::kAtomic) check(cell.atomic);
  if (kKind != Kind::kRead) std::ranges::for_each(cell.reads, check);

  if (kKind == Kind::kWrite) cell.write = access;
  if (kKind == Kind::kAtomic && is_ordered(cell.atomic, horizon)) cell.atomic = access;
  if (kKind != Kind::kRead) return;
  // Of many readers, two in different warps are the likeliest to be unordered with a later write.
  auto& [first, second] = cell.reads;
  if (is_ordered(first, horizon)) {
    first = access;
  } else if (second.thread / kWarpSize == first.thread / kWarpSize || is_ordered(second, horizon)) {
    second = access;
  }
}

template <Kind kKind>
[[gnu::noinline]] void note_range(uintptr_t begin, size_t bytes, const void* code, bool is_shared) {
  Access access{
      .time = ticks.now,
      .code = static_cast<uint32_t>(static_cast<const std::byte*>(code) - kernels.image.begin),
      .thread = static_cast<int16_t>(watched_thread),
      .kind = kKind};
  const uintptr_t stop = begin + bytes;
  for (uintptr_t word = begin / 4 * 4; word < stop; word += 4) {
    const unsigned from_begin = word < begin ? 0xFU << (begin - word) : 0xFU;
    access.bytes = from_begin & (stop - word < 4 ? (1U << (stop - word)) - 1 : 0xFU);
    note_word<kKind>(word, access, is_shared);
  }
}

template <Kind kKind>
[[gnu::always_inline]] inline void note(const void* pointer, size_t bytes, const void* code) {
  constexpr uintptr_t kStackReach = 64
                                    << 10;  // No other memory lies this near: see Fiber's guards.
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (watched_thread < 0 || address - frame < kStackReach || is_in_atomic) return;
  const bool is_static = program.image.holds(pointer) || kernels.image.holds(pointer);
  if (is_static && !is_shared_memory(pointer)) return;
  note_range<kKind>(address, bytes, code, is_static);
}

}  // namespace

std::string Race::describe() const {
  return emulator::describe(earlier) + (in_one_block ? "" : " of another block") + ", and then " +
         emulator::describe(later) + (in_one_block ? ", with no barrier between them" : "");
}

std::vector<Race> take_races() { return std::exchange(global_races, {}); }

void begin_atomic(const void* address, size_t bytes) {
  note<Kind::kAtomic>(address, bytes, __builtin_return_address(0));
  is_in_atomic = true;
}

void end_atomic() { is_in_atomic = false; }

void races::begin_launch() {
  const bool is_late = ticks.now > uint32_t{1} << 31;
  if (is_late) ticks = {};
  shadow.reset(/*erase=*/is_late);
  ticks.launch_start = ++ticks.now;
}

void races::begin_block() { ticks.block_start = ++ticks.now; }
void races::switch_to_thread(int thread) { watched_thread = thread; }
void races::block_synced() { ticks.block_sync = ++ticks.now; }

void races::warp_synced(int warp, unsigned lanes) {
  ++ticks.now;
  if (lanes == ~0U) {
    ticks.warp_sync[warp] = ticks.now;
    return;
  }
  // What any of the lanes has been ordered after, all of them now are.
  std::array<uint32_t, kWarpSize> joined{};
  auto* const threads = &ticks.lane_sync[warp * kWarpSize];
  for (unsigned left = lanes; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    std::ranges::transform(joined, threads[lane], joined.begin(), std::ranges::max);
    joined[lane] = ticks.now;
  }
  for (unsigned left = lanes; left != 0; left &= left - 1) threads[std::countr_zero(left)] = joined;
}

void races::note_write(const void* address, size_t bytes, const void* code) {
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
