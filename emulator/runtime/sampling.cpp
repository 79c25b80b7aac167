#include "emulator/runtime/sampling.h"

#include <algorithm>
#include <map>

#include "emulator/runtime/state.h"

namespace kvassay::emulator::sampling {
namespace {

constexpr uint64_t kLastBlocks = 8;

// How far the running block has written into a long output, as a share of that output.
double reach = 0;

}  // namespace

void note_store(uintptr_t address) {
  for (const std::span<const std::byte> output : config().long_outputs) {
    const uintptr_t offset = address - reinterpret_cast<uintptr_t>(output.data());
    if (offset < output.size())
      reach = std::max(reach, static_cast<double>(offset + 1) / static_cast<double>(output.size()));
  }
}

bool run_sample(uint64_t blocks, const std::function<bool(uint64_t)>& run) {
  if (blocks <= kLastBlocks + 3) return false;
  std::map<uint64_t, double> reaches;
  const auto run_once = [&](uint64_t block) {
    if (!reaches.contains(block)) {
      reach = 0;
      run(block);
      reaches[block] = reach;
    }
    return reaches[block];
  };

  is_watching = !config().long_outputs.empty();
  double last_reach = 0;
  for (uint64_t block = blocks - kLastBlocks; block < blocks; ++block)
    last_reach = std::max(last_reach, run_once(block));
  run_once(2 + schedule().next() % (blocks - kLastBlocks - 2));
  const double first_reach = run_once(0);
  run_once(1);
  // The reach rises from the first block to the one that is sought, and is lower after that.
  uint64_t farthest = 0;
  for (uint64_t past = blocks - kLastBlocks; last_reach < first_reach && past - farthest > 1;) {
    const uint64_t middle = farthest + (past - farthest) / 2;
    (run_once(middle) >= first_reach ? farthest : past) = middle;
  }
  // The last row may begin in the block before.
  if (farthest > 0) run_once(farthest - 1);
  is_watching = false;
  return true;
}

}  // namespace kvassay::emulator::sampling
