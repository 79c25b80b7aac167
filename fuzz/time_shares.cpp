#include "fuzz/time_shares.h"

#include <algorithm>
#include <numeric>

namespace kvassay::fuzz {
namespace {

// These come first, so that a short run of a slow kernel still counts as a test.
constexpr int64_t kSmallCallsFirst = 200;
// One call may be expected to take this part of the time so far, within these bounds in seconds.
constexpr double kShareOfOneCall = 0.08;
constexpr double kAlwaysAffordable = 0.1;
constexpr double kNeverAffordable = 5;
// A plan that has given no call in so many tries has none.
constexpr int64_t kMostMisses = 64;
constexpr double kLeastPatience = 2;

}  // namespace

TimeShares::Account& TimeShares::account_of(const Plan& plan) {
  return ladders_.at(static_cast<size_t>(plan.kind)).at(plan.lane).at(plan.rung);
}

void TimeShares::charge(const std::optional<Plan>& plan, double seconds) {
  total_seconds_ += seconds;
  if (!plan) return void(++small_calls_);
  seconds_by_kind_.at(static_cast<size_t>(plan->kind)) += seconds;
  account_of(*plan).seconds += seconds;
  ++account_of(*plan).calls;
}

void TimeShares::charge_miss(const Plan& plan, double seconds) {
  charge(plan, seconds);
  --account_of(plan).calls;
  ++account_of(plan).misses;
}

bool TimeShares::can_afford(const Ladder& ladder, int rung) const {
  const double most =
      std::clamp(kShareOfOneCall * total_seconds_, kAlwaysAffordable, kNeverAffordable);
  if (ladder.at(rung).calls > 0) return ladder.at(rung).mean() <= most;
  if (ladder.at(rung).misses >= kMostMisses) return false;
  if (rung == 0) return true;
  const Account& below = ladder.at(rung - 1);
  return below.calls > 0 && Plan::kGrowthOfARung * below.mean() <= most;
}

std::optional<TimeShares::Plan> TimeShares::due(const harness::Op& op,
                                                const harness::CaseGenerator& generator) const {
  if (small_calls_ < kSmallCallsFirst) return std::nullopt;
  for (size_t index = 0; index < Plan::kKinds; ++index) {
    if (seconds_by_kind_.at(index) >= generator.profile().large_shares.at(index) * total_seconds_)
      continue;
    const auto kind = static_cast<Plan::Kind>(index);
    std::optional<Plan> chosen;
    std::pair<double, int> least;
    for (int lane = 0, lanes = generator.lanes(op, kind); lane < lanes; ++lane) {
      const Ladder& ladder = ladders_.at(index).at(lane);
      for (int rung = 0; rung < Plan::rungs_of(kind); ++rung) {
        const std::pair rank(ladder.at(rung).seconds, rung);
        if (!can_afford(ladder, rung) || (chosen && rank >= least)) continue;
        chosen = Plan{kind, lane, rung};
        least = rank;
      }
    }
    if (chosen) return chosen;
  }
  return std::nullopt;
}

double TimeShares::patience() const {
  return std::max(kLeastPatience, 3 * kShareOfOneCall * total_seconds_);
}

double TimeShares::seconds_below(const Plan& plan) const {
  if (plan.rung > 0)
    return ladders_.at(static_cast<size_t>(plan.kind)).at(plan.lane).at(plan.rung - 1).mean();
  const double large = std::reduce(seconds_by_kind_.begin(), seconds_by_kind_.end());
  return (total_seconds_ - large) / static_cast<double>(std::max<int64_t>(small_calls_, 1));
}

}  // namespace kvassay::fuzz
