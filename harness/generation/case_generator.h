// Turns any string of bytes into a case. This is how the fuzzer gets its calls.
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

// Describes how large a backend's calls may be, and how often it gets the costly kinds.
struct FuzzProfile {
  static FuzzProfile of(std::string_view runs_on, Supports supports = {});

  ByScale scale_weights;
  int64_t far_offset_odds;  // One small call in this many gets offsets that do not fit 32 bits.
  FarRoom far_room;
  // The share of the fuzzing time for each LargeCallPlan::Kind.
  std::array<double, LargeCallPlan::kKinds> large_shares = {0.08, 0.08, 0.04};
  Supports supports = {};  // A plug-in's promises for each fuzzed op. Empty for other backends.
  int64_t giant_odds = 0;  // One valid call in this many is too large to run whole, and is sampled.
};

// What kind of call the generator aims for. Many calls with corrupted indices turn out to be valid,
// because the op skips the changed value or because it still lies inside its range.
enum class Intent : uint8_t { kValid, kCorruptedNear, kCorruptedFar, kRefused, kRepeated, kLarge };
inline constexpr size_t kIntents = 6;

class CaseGenerator {
 public:
  // Further bytes are ignored, and a shorter input is padded with zeros.
  static constexpr size_t kInputBytes = 256;
  // The first bytes choose between a valid call, bad data and a refusal, and pick the rule to
  // break. A fuzzer should redraw them for each run, or its coverage feedback would skew the mix of
  // kinds.
  static constexpr size_t kMixBytes = 8;

  // Everything that is needed to generate a call again, in any process. It may be kept in shared
  // memory.
  struct Recipe {
    std::array<uint8_t, kInputBytes> input = {};
    bool is_repeat = false;  // Repeats the input's own call, with the same shapes but other values.
    // If set, a large call of the same op replaces the input's own call.
    std::optional<LargeCallPlan> large = {};
  };

  CaseGenerator(std::span<const Op* const> ops, FuzzProfile profile);

  // Equal input gives an equal case, in any process.
  Case operator()(std::span<const uint8_t> input) const;
  // Returns nothing if the op has no such call, or the kernel supports none.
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
  // The weights of the first four Intents, among which an input chooses.
  std::array<int64_t, 4> intent_weights_{52, 8, 18, 22};
  Integers op_weights_;
  std::vector<std::pair<const Op*, const Breaker*>> breakers_;
  FuzzProfile profile_;
};

// Returns a call with the shapes of the valid `call`, but with other scalars and values that the
// kernel supports.
std::optional<Case> repeat_of(const Case& call, const Support* support, uint64_t seed);

}  // namespace kvassay::harness
