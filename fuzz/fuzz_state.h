// The memory that a fuzzing worker shares with `kvassay`. It outlives the worker, so however that
// dies, its counts and its last input are there to read.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "fuzz/line_table.h"
#include "fuzz/skip_counts.h"
#include "fuzz/time_shares.h"
#include "harness/generation/case_generator.h"
#include "harness/judging/verdict.h"

namespace kvassay::fuzz {

using harness::kMaxOps;
inline constexpr size_t kMaxRules = 1 << 15;
inline constexpr size_t kMaxVariants = 256;
inline constexpr size_t kCallKinds = 3;
inline constexpr size_t kMostSizes = 32;

using Count = std::atomic<int64_t>;

// What has become of the cases of one op.
struct OpCounts {
  // `is_plain` says that the case is a plain call, as is_plain_call() defines it.
  void add(const harness::Verdict& verdict, bool is_plain);
  void add_large_pass(const harness::Case& call, harness::LargeCallPlan::Kind kind);

  std::array<Count, kCallKinds> passed;  // By CallKind.
  Count failed;
  Count valid_run;  // With a pass or a failure.
  Count plain_run;
  Count plain_skipped;
  Count without_a_package;  // Skipped since a Python kernel could not import one.
  SkipCounts skips;
  std::array<Count, harness::LargeCallPlan::kKinds> large_passed;
  std::array<Count, kMostSizes> largest;  // In those calls, for each of the op's size_names().
};

using Recipe = harness::CaseGenerator::Recipe;

// The call that a worker is making, and two that its kernel has been given before. If the call
// passes by itself, one of those may have left the state that made it fail.
struct Attempt {
  Recipe call;
  std::optional<Recipe> previous;
  std::optional<Recipe> first;
};
static_assert(std::is_trivially_copyable_v<Attempt>);

struct FuzzState {
  std::atomic<bool> should_stop;
  std::atomic<bool> is_in_case;  // `attempt` has become a case, and that is running.
  // The mean time of the calls that are next smaller than the latest large one.
  std::atomic<double> seconds_below_large_call;
  Count cases_begun;
  Attempt attempt;

  // By family_index(): the steady clock's count until which such calls are passed over.
  std::array<Count, kMaxOps * harness::kIntents * 2> resting_until;

  // By op_index(): the op has been tested, and waits while others catch up.
  std::array<std::atomic<bool>, kMaxOps> is_waiting;

  std::array<TimeShares, kMaxOps> shares;    // By op_index().
  std::array<OpCounts, kMaxOps> ops;         // By op_index().
  std::array<Count, kMaxRules> refusals;     // By rule_index().
  std::array<Count, kMaxVariants> launches;  // By variant_index().
  LineTable lines;
};

// Whether a generated call is one that the backend has no excuse to skip. Such a call is valid, has
// contiguous tensors that are not empty, forces no kernel variant, and is promised by any plug-in.
bool is_plain_call(const harness::Case& call, harness::Intent intent,
                   const harness::Supports& supports);

size_t op_index(std::string_view op);
// Calls that are likely to crash alike: of one op and intent, and plain or not.
size_t family_index(const harness::Case& call, harness::Intent intent);
size_t family_index(const harness::Op& op, harness::Intent intent, bool is_odd);
size_t rule_index(std::string_view rule);
size_t variant_index(std::string_view op, std::string_view variant);

}  // namespace kvassay::fuzz
