#include "emulator/source/async_copy.h"

#include <emulator_hooks.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "emulator/runtime/fault.h"
#include "emulator/source/access_hooks.h"
#include "emulator/source/block.h"
#include "emulator/source/shared_memory.h"

namespace kvassay::emulator {
namespace {

struct Copy {
  void* target;
  size_t bytes;
  size_t group;
  const void* code;
  std::array<std::byte, 16> data;
};

struct Pipeline {
  std::vector<Copy> in_flight;
  size_t committed_groups = 0;
};

Pipeline& pipeline() {
  static std::array<Pipeline, kMaxBlockThreads> pipelines;
  return pipelines[running_thread_index()];
}

}  // namespace

// This file has no instrumentation, but ASan checks the ranges of memcpy and memset.
void copy_async(void* shared, const void* global, size_t bytes, size_t zero_fill) {
  if ((bytes != 4 && bytes != 8 && bytes != 16) || zero_fill > bytes) {
    fault("an asynchronous copy must be of 4, 8 or 16 bytes, and fill no more than that");
  }
  if ((reinterpret_cast<uintptr_t>(shared) | reinterpret_cast<uintptr_t>(global)) % bytes != 0) {
    fault("an asynchronous copy is misaligned");
  }
  if (!is_shared_memory(shared) || is_shared_memory(global)) {
    fault("an asynchronous copy must go from global to shared memory");
  }
  Copy copy{shared, bytes, pipeline().committed_groups, __builtin_return_address(0), {}};
  // It may land at any time from now until the wait.
  note_write(shared, bytes, copy.code);
  std::memcpy(copy.data.data(), global, bytes - zero_fill);
  std::memset(shared, kSharedPoison, bytes);
  pipeline().in_flight.push_back(copy);
}

void commit_copies() { ++pipeline().committed_groups; }

void wait_for_copies(size_t groups_left_in_flight) {
  auto& [in_flight, committed_groups] = pipeline();
  auto copy = in_flight.begin();
  for (; copy != in_flight.end() && copy->group + groups_left_in_flight < committed_groups;
       ++copy) {
    note_write(copy->target, copy->bytes, copy->code);
    std::memcpy(copy->target, copy->data.data(), copy->bytes);
  }
  in_flight.erase(in_flight.begin(), copy);
}

void drop_copies_in_flight() { pipeline().in_flight.clear(); }

}  // namespace kvassay::emulator
