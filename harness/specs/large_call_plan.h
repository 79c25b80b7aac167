// Describes one sort of call that is too costly to make often. The fuzzer divides its time among
// these sorts.
#pragma once

#include <cstdint>

namespace kvassay::harness {

struct LargeCallPlan {
  enum class Kind : uint8_t {
    kModel,  // In lane 0, several sizes are those of real models. In lane 1, all lengths are long.
    kCapacity,  // One size is past a likely fixed limit of a kernel, and the others are small.
    kFar,       // Offsets pass 2^31 or 2^32 elements, in tensors that hold few values.
  };
  static constexpr int kKinds = 3;
  static constexpr int kMostLanes = 12;
  static constexpr int kRungs = 6;
  static constexpr int kGrowthOfARung = 4;

  static constexpr int rungs_of(Kind kind) { return kind == Kind::kFar ? 1 : kRungs; }

  Kind kind = Kind::kModel;
  // Chooses among the calls of one kind, such as which size is long or which axis gets a far lead.
  int lane = 0;
  int rung = 0;  // How large the call is. Each rung is kGrowthOfARung times as large as the last.
};

// Describes how far a backend allows a call's offsets to reach.
struct FarRoom {
  int64_t address_space;  // The bytes that the call's tensors may span.
  // The backend can run, or sample, a kernel that processes 2^32 elements.
  bool takes_long_batches;
  bool takes_huge_extents;  // A pool may have 2^31 slots or more, as none does in a real server.
};

}  // namespace kvassay::harness
