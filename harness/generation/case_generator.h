// Turns any string of bytes into a case: the fuzzer's view of the ops.
#pragma once

#include <cstdint>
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
  int64_t far_offset_odds;  // Of a call whose offsets do not fit 32 bits.
  int64_t address_space;    // The bytes that such a call may span.
  Supports supports = {};   // For each op that is fuzzed, or for none.
  int64_t giant_odds = 0;   // Of a valid call that has to be sampled.
};

// What kind of call the generator aims for. Many calls with corrupted indices turn out to be valid,
// because the op skips the changed value or because it still lies inside its range.
enum class Intent : uint8_t { kValid, kCorruptedNear, kCorruptedFar, kRefused };
inline constexpr size_t kIntents = 4;

class CaseGenerator {
 public:
  static constexpr size_t kInputBytes = 256;  // More are ignored, and missing ones made up.
  // The first bytes decide between a valid call, bad data and a refusal, and pick the rule. A
  // fuzzer should redraw them for each run, or coverage would upset the mix.
  static constexpr size_t kMixBytes = 8;

  CaseGenerator(std::span<const Op* const> ops, FuzzProfile profile);

  // Equal input gives an equal case, in any process.
  Case operator()(std::span<const uint8_t> input) const;
  Intent intent_of(std::span<const uint8_t> input) const;

 private:
  const Support* support_of(const Op& op) const;
  Case refused_call(Scale scale, Draw& mix) const;

  std::vector<const Op*> ops_;
  std::array<int64_t, kIntents> intent_weights_{52, 8, 18, 22};
  Integers op_weights_;
  std::vector<std::pair<const Op*, const Breaker*>> breakers_;
  FuzzProfile profile_;
};

}  // namespace kvassay::harness
