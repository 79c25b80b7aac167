#include <emulator_hooks.h>

#include <bit>

#include "emulator/runtime/fault.h"
#include "emulator/runtime/races.h"
#include "emulator/source/block.h"

namespace kvassay::emulator {
namespace {

// What a lane gets from one outside the mask, whose value CUDA leaves undefined.
constexpr uint64_t kUndefinedBits = 0xFFDEFFDEFFDEFFDE;

struct Lane {
  uint64_t given = 0;
  int source = 0;
  uint64_t result = 0;
};

template <class Visit>
void for_each_lane(const LaneOperands& operands, unsigned mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) {
    const int lane = std::countr_zero(mask);
    visit(lane, *static_cast<Lane*>(operands[lane]));
  }
}

void order_lanes(const LaneOperands& /*operands*/, unsigned mask) {
  races::warp_synced(running_thread_index() / kWarpSize, mask);
}

void combine_votes(const LaneOperands& operands, unsigned mask) {
  uint64_t votes = 0;
  for_each_lane(operands, mask, [&](int index, Lane& lane) { votes |= lane.given << index; });
  for_each_lane(operands, mask, [&](int, Lane& lane) { lane.result = votes; });
}

void combine_shuffle(const LaneOperands& operands, unsigned mask) {
  for_each_lane(operands, mask, [&](int, Lane& lane) {
    const bool defined = (mask >> lane.source & 1) != 0;
    lane.result = defined ? static_cast<Lane*>(operands[lane.source])->given : kUndefinedBits;
  });
}

constexpr Collective kSyncWarp{"__syncwarp", order_lanes};
constexpr Collective kVote{"a warp vote", combine_votes};
constexpr std::array<Collective, 4> kShuffles{{{"__shfl_sync", combine_shuffle},
                                               {"__shfl_up_sync", combine_shuffle},
                                               {"__shfl_down_sync", combine_shuffle},
                                               {"__shfl_xor_sync", combine_shuffle}}};

// As PTX's shfl.sync: five bits of the argument count, and a lane out of range keeps its own value.
int source_lane(int lane, Shuffle kind, int argument, int width) {
  const int first = lane & ~(width - 1);
  const int last = first + width - 1;
  argument &= kWarpSize - 1;
  switch (kind) {
    case Shuffle::kIndex:
      return first + argument % width;
    case Shuffle::kUp:
      return lane - argument >= first ? lane - argument : lane;
    case Shuffle::kDown:
      return lane + argument <= last ? lane + argument : lane;
    case Shuffle::kXor:
      return (lane ^ argument) <= last ? lane ^ argument : lane;
  }
  return lane;
}

}  // namespace

void sync_warp(unsigned mask, Site site) { join_collective(kSyncWarp, mask, nullptr, site); }

unsigned ballot(unsigned mask, bool predicate, Site site) {
  Lane lane{.given = predicate ? 1U : 0U};
  join_collective(kVote, mask, &lane, site);
  return static_cast<unsigned>(lane.result);
}

uint64_t shuffle(unsigned mask, uint64_t bits, Shuffle kind, int argument, int width, Site site) {
  if (width < 1 || width > kWarpSize || (width & (width - 1)) != 0) {
    fault("a shuffle's width must be a power of two up to 32", "got " + std::to_string(width));
  }
  Lane lane{bits, source_lane(running_thread_index() % kWarpSize, kind, argument, width)};
  join_collective(kShuffles[static_cast<size_t>(kind)], mask, &lane, site);
  return lane.result;
}

}  // namespace kvassay::emulator
