// Checks and makes the memory accesses of one instruction, lane by lane.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "emulator/ptx/machine/block.h"
#include "emulator/runtime/emulator.h"

namespace kvassay::emulator::ptx {

// A generic address in one of the last three is its offset there, with the space in its top byte.
enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParameter };

constexpr uint64_t window_of(Space space) {
  return space <= Space::kGlobal ? 0 : uint64_t{static_cast<uint8_t>(space)} << 56;
}

constexpr Space space_of(uint64_t generic_address) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (generic_address >> 32 == window_of(space) >> 32) return space;
  }
  return Space::kGlobal;
}

// What an access promises about the accesses of other threads.
enum class Coherence : uint8_t {
  kPlain,
  kReadOnly,  // As `__ldg` is. Nothing may have written its bytes in this launch.
  // These are strong: atomic, volatile or relaxed. They race with no other strong access in their
  // scope.
  kBlock,
  kDevice
};

// Each access has `bytes` bytes, and must be aligned to that. A wrong one is a fault.
class Accesses {
 public:
  Accesses(Warp& warp, Space space, size_t bytes, Coherence coherence = Coherence::kPlain)
      : warp_(warp),
        block_(warp.block()),
        grid_(block_.grid()),
        space_(space),
        bytes_(bytes),
        coherence_(coherence) {}
  ~Accesses();
  Accesses(const Accesses&) = delete;
  Accesses& operator=(const Accesses&) = delete;

  // Reports name this earlier instruction, which has begun the work that is now ending.
  void blame(uint32_t pc) { pc_ = pc; }
  // The stores or atomics that follow have release semantics.
  void begin_release(races::Scope scope);

  const std::byte* read(int lane, uint64_t address) { return read_part(lane, address, bytes_); }
  const std::byte* read_part(int lane, uint64_t address, size_t bytes);
  // The first read of 16 bytes of shared memory by wgmma or a bulk store.
  const std::byte* read_by_proxy(int lane, uint64_t address);

  // These make many accesses at once, which is several times quicker. They need `is_ordinary`.
  bool is_ordinary() const {
    return !is_strong() && (space_ == Space::kGlobal || space_ == Space::kShared);
  }
  Lanes<const std::byte*> read_lanes(Mask lanes, const Lanes<uint64_t>& addresses);
  // Each lane's value starts `stride` bytes after that of the lane before it.
  void write_lanes(Mask lanes, const Lanes<uint64_t>& addresses, const std::byte* values,
                   size_t stride);
  // The reads of the first `count` addresses all count as the first lane's.
  Lanes<const std::byte*> read_as_first_lane(const Lanes<uint64_t>& addresses, int count);
  Lanes<const std::byte*> read_by_proxy(const Lanes<uint64_t>& addresses, int count);

  void write(int lane, uint64_t address, const void* value);
  enum class Update : uint8_t { kReduction, kFetch, kCompareAndSwap };
  // An atomic operation. `compute` changes a copy of the value, and is told whether that is in
  // global memory.
  void update(int lane, uint64_t address, Update kind,
              const std::function<void(std::byte*, bool)>& compute);
  // The destination of an asynchronous copy holds junk until the copy has been waited for.
  void begin_copy(int lane, uint64_t address);
  void begin_copies(Mask lanes, const Lanes<uint64_t>& addresses);
  void finish_copies(Mask lanes, const AsyncCopies& copies);
  // Both need `bytes` to be 8.
  void make_barrier(int lane, uint64_t address, int64_t arrivals);
  MemoryBarrier& barrier(int lane, uint64_t address);

 private:
  struct Place {
    bool is_watched() const { return space <= Space::kShared; }
    uintptr_t address() const { return reinterpret_cast<uintptr_t>(data); }

    std::byte* data;
    Space space;
    SharedByte* states = nullptr;
  };

  // It also makes the lane's thread the one that the race detector watches.
  Place locate(int lane, uint64_t address, size_t bytes, const char* kind);
  template <Space kSpace>
  Place locate_in(int lane, uint64_t address, size_t bytes, const char* kind);
  template <Space kSpace>
  Lanes<const std::byte*> read_many(Mask places, const Lanes<uint64_t>& addresses, int lane_mask);
  // Calls `act` with each lane and its place in shared memory, which counts as written.
  void write_shared(Mask lanes, const Lanes<uint64_t>& addresses, const auto& act);
  void fill_with_junk(const Place& place, uint64_t address) const;
  bool begin_store(int lane, const Place& place, uint64_t address, bool is_new);
  void note_repeated_write(int lane, const Place& place) const;
  void check_proxy_fence(int lane, uint64_t address) const;
  [[noreturn]] void refuse(int lane, const char* kind, size_t bytes,
                           const std::string& where) const;
  template <Access::Kind kKind>
  void note(const Place& place, size_t bytes) const;
  bool is_strong() const { return coherence_ >= Coherence::kBlock; }
  uint32_t code() const { return grid_.kernel->first_code + pc_; }
  void check_scope(const Place& place, bool writes) const;
  void signal(const Place& place) const;
  void note_strong_store(int lane, const Place& place, const void* value) const;
  bool misses_store_of_lane(int lane, const Place& place);
  bool misses_store_of_block(const Place& place);
  void miss(const UnseenStore& store, const char* writer, const char* order);
  void note_junk(const Place& place) const;
  bool differs(const Place& place, const void* value) const;
  void put(const Place& place, const void* value, bool is_new) const;

  Warp& warp_;
  Block& block_;
  RunningGrid& grid_;
  uint32_t pc_ = warp_.pc();
  Space space_;
  size_t bytes_;
  Coherence coherence_;
  std::optional<races::Scope> release_;
  const std::byte* last_written_ = nullptr;
  const std::byte* last_read_ = nullptr;
  bool is_stale_ = false;  // That read has got `stale_value_`.
  std::array<std::byte, 16> stale_value_;
};

}  // namespace kvassay::emulator::ptx
