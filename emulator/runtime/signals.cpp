#include "emulator/runtime/signals.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <vector>

namespace kvassay::emulator::races {

// All that one block has passed on through a word.
struct Release {
  bool operator==(const Release&) const = default;

  WarpTimes in_block{};
  WarpTimes on_device{};
  std::shared_ptr<const Acquisitions> acquisitions;
};

struct Signal {
  std::map<uint32_t, std::shared_ptr<const Release>> by_block;
};

namespace {

std::unordered_map<uintptr_t, Signal> signals;
// The lanes of one instruction release the same thing, each through a word of its own.
std::shared_ptr<const Release> latest_release;

bool covers(const Signal& signal, const Access& earlier) {
  const auto release = signal.by_block.find(earlier.block);
  return release != signal.by_block.end() &&
         earlier.time < release->second->on_device[earlier.thread / kWarpSize];
}

}  // namespace

void forget_signals() {
  if (!signals.empty()) signals = decltype(signals)();
}

void release_signal(uintptr_t word, const BlockClock& block, int warp, uint32_t now) {
  std::shared_ptr<const Release>& held = signals[word].by_block[block.start];
  Release release = held ? *held : Release();
  for (int other = 0; other < kMaxBlockWarps; ++other) {
    const uint32_t known =
        other == warp ? now : std::max(block.known[warp][other], block.block_sync);
    release.in_block[other] =
        std::max(release.in_block[other], std::min(known, block.fenced_in_block[other]));
    release.on_device[other] =
        std::max(release.on_device[other], std::min(known, block.fenced_on_device[other]));
  }
  release.acquisitions = block.acquisitions;
  if (!latest_release || *latest_release != release)
    latest_release = std::make_shared<Release>(release);
  held = latest_release;
}

void acquire_signal(uintptr_t word, BlockClock& block, int warp, uint32_t now) {
  const auto found = signals.find(word);
  if (found == signals.end()) return;
  const Signal& signal = found->second;
  if (const auto own = signal.by_block.find(block.start); own != signal.by_block.end()) {
    std::ranges::transform(block.known[warp], own->second->in_block, block.known[warp].begin(),
                           std::ranges::max);
    if (signal.by_block.size() == 1) return;
  }
  if (!block.acquisitions) block.acquisitions = std::make_shared<Acquisitions>();
  block.acquisitions->try_emplace({&signal, warp}, now, now).first->second.second = now;
}

bool has_acquired(const BlockClock& block, int warp, const Access& earlier) {
  if (!block.acquisitions) return false;
  std::vector<const Signal*> reached;
  for (const auto& [key, times] : *block.acquisitions) {
    const auto [signal, reader] = key;
    const bool is_known =
        reader == warp || times.first < std::max(block.block_sync, block.known[warp][reader]);
    if (!is_known || times.second <= earlier.time) continue;
    if (covers(*signal, earlier)) return true;
    reached.push_back(signal);
  }
  // A block also passes on what it has itself learnt from others.
  std::set<const Signal*> visited(reached.begin(), reached.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const auto& [start, release] : reached[next]->by_block) {
      if (!release->acquisitions) continue;
      for (const auto& [key, times] : *release->acquisitions) {
        if (times.second <= earlier.time || !visited.insert(key.first).second) continue;
        if (covers(*key.first, earlier)) return true;
        reached.push_back(key.first);
      }
    }
  }
  return false;
}

}  // namespace kvassay::emulator::races
