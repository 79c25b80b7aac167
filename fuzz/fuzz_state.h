// The memory that a fuzzing worker shares with `kvassay`. It outlives the worker, so however that
// dies, its counts and its last input are there to read.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "harness/generation/case_generator.h"
#include "optimized/variants.h"

namespace kvassay::fuzz {

inline constexpr size_t kMaxOps = 64;
inline constexpr size_t kMaxRules = 4096;
inline constexpr size_t kCallKinds = 3;

struct FuzzState {
  using Count = std::atomic<int64_t>;

  std::atomic<bool> should_stop;
  std::atomic<bool> is_in_case;  // `input` has become a case, and that is running.
  Count cases_begun;
  std::array<uint8_t, harness::CaseGenerator::kInputBytes> input;

  // By family_index(): the steady clock's count until which such calls are passed over.
  std::array<Count, kMaxOps * harness::kIntents * 2> resting_until;

  Count skipped;
  std::array<std::array<char, 200>, kMaxOps> last_skip_reasons;
  std::array<std::array<Count, kCallKinds>, kMaxOps> passed;  // By op_index() and CallKind.
  std::array<Count, kMaxRules> refusals;                      // By rule_index().
  std::array<Count, kVariants.size()> launches;               // By variant_index().
};

size_t op_index(std::string_view op);
// Calls that are likely to crash alike: of one op and intent, and with strides or without.
size_t family_index(const harness::Case& call, harness::Intent intent);
size_t rule_index(std::string_view rule);
size_t variant_index(std::string_view op, std::string_view variant);

}  // namespace kvassay::fuzz
