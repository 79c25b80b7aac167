// Turns any string of bytes into a case: the fuzzer's view of the ops.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/generation/draw.h"
#include "harness/specs/op.h"
#include "harness/specs/support.h"

namespace kvassay::harness {

// What a backend can afford.
struct FuzzProfile {
  static FuzzProfile of(std::string_view runs_on, Supports supports = {});

  ByScale scale_weights;
  int64_t far_offset_odds;  // Of a small call whose offsets do not fit 32 bits.
  FarRoom far_room;
  // By LargeCallPlan::Kind, the share of the time that those calls get.
  std::array<double, LargeCallPlan::kKinds> large_shares = {0.08, 0.08, 0.04};
  Supports supports = {};  // For each op that is fuzzed, or for none.
  int64_t giant_odds = 0;  // Of a valid call that has to be sampled.
};

// What kind of call the generator aims for. Many calls with corrupted indices turn out to be valid,
// because the op skips the changed value or because it still lies inside its range.
enum class Intent : uint8_t { kValid, kCorruptedNear, kCorruptedFar, kRefused, kRepeated, kLarge };
inline constexpr size_t kIntents = 6;

class CaseGenerator {
 public:
  static constexpr size_t kInputBytes = 256;  // More are ignored, and missing ones made up.
  // The first bytes decide between a valid call, bad data and a refusal, and pick the rule. A
  // fuzzer should redraw them for each run, or coverage would upset the mix.
  static constexpr size_t kMixBytes = 8;

  // All that it takes to make a call again, in any process. It may lie in shared memory.
  struct Recipe {
    std::array<uint8_t, kInputBytes> input = {};
    bool is_repeat = false;  // Of the input's own call: the same shapes, with other values.
    // Instead of the input's own call, a large one of the same op.
    std::optional<LargeCallPlan> large = {};
  };

  CaseGenerator(std::span<const Op* const> ops, FuzzProfile profile);

  // Equal input gives an equal case, in any process.
  Case operator()(std::span<const uint8_t> input) const;
  // Nothing if the op, or what the kernel takes of it, has no such call.
  std::optional<Case> make(const Recipe& recipe) const;
  Intent intent_of(std::span<const uint8_t> input) const;
  Intent intent_of(const Recipe& recipe) const;
  int lanes(const Op& op, LargeCallPlan::Kind kind) const;
  const FuzzProfile& profile() const { return profile_; }

 private:
  struct Start;

  Start start_of(std::span<const uint8_t> input) const;
  const Support* support_of(const Op& op) const;
  Case refused_call(Scale scale, Draw& mix) const;
  std::optional<Case> large_call(const Op& op, const LargeCallPlan& plan, uint64_t seed) const;

  std::vector<const Op*> ops_;
  std::array<int64_t, 4> intent_weights_{52, 8, 18, 22};  // Of the intents that an input chooses.
  Integers op_weights_;
  std::vector<std::pair<const Op*, const Breaker*>> breakers_;
  FuzzProfile profile_;
};

// A call with the shapes of this valid one, and other scalars and values that the kernel takes.
std::optional<Case> repeat_of(const Case& call, const Support* support, uint64_t seed);

}  // namespace kvassay::harness
