// Shares one op's fuzzing time between small calls and large ones. Nothing tells beforehand what a
// call costs a user's kernel or reference, so each sort of large call is tried only once the next
// smaller sort has been quick enough.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "harness/generation/case_generator.h"

namespace kvassay::fuzz {

// It starts as zeros, and lies in shared memory so that it outlives a worker that a call has
// killed.
class TimeShares {
 public:
  using Plan = harness::LargeCallPlan;

  // `plan` is empty for a small call.
  void charge(const std::optional<Plan>& plan, double seconds);
  // The op, or what the kernel takes of it, gave no call for this plan.
  void charge_miss(const Plan& plan, double seconds);
  // The large call that has had the least of its share, if it is time for one.
  std::optional<Plan> due(const harness::Op& op, const harness::CaseGenerator& generator) const;
  // How long a kernel, or one run of a reference, may take over a large call before it is skipped.
  double patience() const;
  // The mean time of the calls that are next smaller than this plan's.
  double seconds_below(const Plan& plan) const;

 private:
  struct Account {
    double mean() const { return seconds / static_cast<double>(calls); }

    double seconds;
    int64_t calls;
    int64_t misses;
  };
  using Ladder = std::array<Account, Plan::kRungs>;

  Account& account_of(const Plan& plan);
  bool can_afford(const Ladder& ladder, int rung) const;

  double total_seconds_;
  int64_t small_calls_;
  std::array<double, Plan::kKinds> seconds_by_kind_;
  std::array<std::array<Ladder, Plan::kMostLanes>, Plan::kKinds> ladders_;
};

}  // namespace kvassay::fuzz
