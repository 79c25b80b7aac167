// Names one sort of call that is too costly to make often. The fuzzer shares its time among these.
#pragma once

#include <cstdint>

namespace kvassay::harness {

struct LargeCallPlan {
  enum class Kind : uint8_t {
    kModel,     // Several sizes are those of real models, or in lane 1 all lengths are long.
    kCapacity,  // One size is past a likely capacity, and the others are small.
    kFar,       // Offsets pass 2^31 or 2^32 elements, in tensors that hold few values.
  };
  static constexpr int kKinds = 3;
  static constexpr int kMostLanes = 12;
  static constexpr int kRungs = 6;
  static constexpr int kGrowthOfARung = 4;

  static constexpr int rungs_of(Kind kind) { return kind == Kind::kFar ? 1 : kRungs; }

  Kind kind = Kind::kModel;
  int lane = 0;  // Which of the op's sizes is long, or is moved far.
  int rung = 0;  // How large the call is.
};

// How far a backend can take a call.
struct FarRoom {
  int64_t address_space;    // The bytes that the call's tensors may span.
  bool takes_long_batches;  // It can run, or sample, a kernel over all of 2^32 elements.
  bool takes_huge_extents;  // A pool may have 2^31 slots or more, as none does in a real server.
};

}  // namespace kvassay::harness
