#include "bench/comparison.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "campaign/bench_evidence.h"
#include "tests/support/results.h"

namespace kvassay::bench {
namespace {

using campaign::ExitStatus;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::some_results;
using testing::timing;

constexpr size_t kOursWarm = 0;
constexpr size_t kOursWall = 1;

ExitStatus status_of(const Comparison& comparison) {
  return campaign::reach_verdict(campaign::evidence_of_comparison(comparison)).status;
}

// The gaps of a comparison that must end as "not tested".
std::vector<std::string> gaps_between(const Results& before, const Results& after) {
  const Comparison comparison = Comparison::of(before, after, 0.05);
  std::vector<std::string> gaps;
  gaps.reserve(comparison.gaps.size());
  for (const auto& [what, why] : comparison.gaps) gaps.push_back(fmt::format("{}: {}", what, why));
  EXPECT_EQ(status_of(comparison), gaps.empty() ? ExitStatus::kAllWell : ExitStatus::kCouldNotRun);
  return gaps;
}

void stretch(Row& row, size_t which, double factor) {
  for (double& sample : row.timings[which].samples) sample *= factor;
}

std::vector<std::string> slower(const Results& before, const Results& after,
                                double threshold = 0.05) {
  const Comparison comparison = Comparison::of(before, after, threshold);
  std::vector<std::string> names;
  for (const Change& change : comparison.changes) {
    if (change.verdict == Change::Verdict::kSlower) names.push_back(change.workload);
  }
  EXPECT_EQ(status_of(comparison) == ExitStatus::kFoundSomething, !names.empty());
  return names;
}

TEST(Comparing, FindsOneSlowdownPastTheThresholdAndNoSpeedUp) {
  Results after = some_results();
  stretch(after.rows[1], kOursWarm, 1.10);
  stretch(after.rows[2], kOursWarm, 1.04);
  stretch(after.rows[3], kOursWarm, 0.5);
  stretch(after.rows[4], kOursWall, 1.10);
  EXPECT_THAT(slower(some_results(), after), ElementsAre("w1", "w4"));
  EXPECT_THAT(slower(some_results(), after, 0.11), IsEmpty());
  EXPECT_THAT(slower(after, some_results()), ElementsAre("w3"));
}

TEST(Comparing, FindsASlowdownOfEverything) {
  Results after = some_results();
  for (Row& row : after.rows) stretch(row, kOursWall, 1.10);
  EXPECT_EQ(slower(some_results(), after).size(), after.rows.size());
}

TEST(Comparing, PassesWhatTheSpreadOfTheSamplesExplains) {
  Results after = some_results();
  after.rows[0].timings[kOursWarm] = timing(kOurs, kWarm, 11, 0.15);
  after.rows[1].timings[kOursWarm] = timing(kOurs, kWarm, 40, 0.15);
  EXPECT_THAT(slower(some_results(), after), ElementsAre("w1"));
}

TEST(Comparing, PassesTheJitterOfALaunchButNotATenthOfAShortKernel) {
  Results before = some_results(2);
  Results after = before;
  before.rows[0].timings = {timing(kOurs, kFlushed, 4.23)};
  after.rows[0].timings = {timing(kOurs, kFlushed, 4.45)};
  before.rows[1].timings = {timing(kOurs, kWarm, 2)};
  after.rows[1].timings = {timing(kOurs, kWarm, 2.2)};
  EXPECT_THAT(slower(before, after), ElementsAre("w1"));
}

TEST(Comparing, PassesWallTimesThatABusyHostExplains) {
  Results before = some_results();
  Results after = before;
  for (size_t i = 0; i < after.rows.size(); ++i) {
    before.rows[i].timings[kOursWall].control = 20;
    after.rows[i].timings[kOursWall].control = 25;
    stretch(after.rows[i], kOursWall, 1.2);
  }
  EXPECT_THAT(slower(before, after), IsEmpty());
}

TEST(Comparing, PassesWallTimesThatScatterBothWays) {
  Results after = some_results();
  for (size_t i = 0; i < after.rows.size(); ++i)
    stretch(after.rows[i], kOursWall, 0.86 + 0.04 * static_cast<double>(i));
  EXPECT_THAT(slower(some_results(), after), IsEmpty());
}

TEST(Comparing, AnUnevenSlowdownIsNotItsOwnNoise) {
  Results after = some_results();
  for (size_t i = 0; i < 4; ++i) stretch(after.rows[i], kOursWall, 1.5 + static_cast<double>(i));
  EXPECT_THAT(slower(some_results(), after), ElementsAre("w0", "w1", "w2", "w3"));
}

TEST(Comparing, AQuieterHostExcusesNoSlowdown) {
  Results before = some_results();
  Results after = before;
  before.rows[0].timings[kOursWall].control = 40;
  after.rows[0].timings[kOursWall].control = 20;
  stretch(after.rows[0], kOursWall, 1.1);
  EXPECT_THAT(slower(before, after), ElementsAre("w0"));
}

TEST(Comparing, ASlowerSglangFailsNothingButAUsersOwnKernelDoes) {
  Results before = some_results();
  Results after = before;
  stretch(after.rows[0], 2, 2);
  EXPECT_THAT(slower(before, after), IsEmpty());
  before.rows[0].timings[2].subject = after.rows[0].timings[2].subject = "mine.py";
  EXPECT_THAT(slower(before, after), ElementsAre("w0"));
}

TEST(Comparing, AKernelThatIsNoLongerTimedIsARegression) {
  Results after = some_results();
  after.rows[1].timings.erase(after.rows[1].timings.begin());
  EXPECT_THAT(Comparison::of(some_results(), after, 0.05).failures,
              ElementsAre("w1: kvassay has no warm time any more"));
}

TEST(Comparing, WarnsOfAnotherSettingAndOfTimingsThatAreGone) {
  Results after = some_results(7);
  after.gpu = "Another GPU";
  after.versions["torch"] = "3";
  const Comparison comparison = Comparison::of(some_results(), after, 0.05);
  EXPECT_THAT(comparison.warnings,
              ElementsAre(HasSubstr("GPUs differ: A GPU before, and Another GPU now"),
                          HasSubstr("torch"), HasSubstr("3 in the old run, and 0 in the new")));
  EXPECT_EQ(status_of(comparison), ExitStatus::kCouldNotRun);
}

TEST(Comparing, AWorkloadThatHasVanishedIsNoPassButANewOneIs) {
  EXPECT_THAT(gaps_between(some_results(8), some_results(7)),
              ElementsAre("w7: the new run does not have this workload"));
  EXPECT_THAT(gaps_between(some_results(7), some_results(8)), IsEmpty());
}

TEST(Comparing, BothRunsNeedTheSameGpu) {
  Results with = some_results(1);
  with.rows[0].timings.push_back(timing(kReference, kWall, 900));
  Results without = with;
  without.gpu = "";
  without.rows[0].timings = {timing(kReference, kWall, 900)};
  Results other = with;
  other.gpu = "A faster GPU";
  EXPECT_THAT(gaps_between(with, without), ElementsAre(HasSubstr("only the old run had a GPU")));
  EXPECT_THAT(gaps_between(without, with), ElementsAre(HasSubstr("only the new run had a GPU")));
  EXPECT_THAT(gaps_between(with, other), ElementsAre(HasSubstr("different GPUs")));
  EXPECT_THAT(gaps_between(without, without), IsEmpty());
}

TEST(Comparing, AUsersKernelThatHasVanishedIsNoPassButAYardstickIs) {
  Results before = some_results(1);
  Results after = before;
  after.rows[0].timings.pop_back();
  EXPECT_THAT(gaps_between(before, after), IsEmpty());
  before.rows[0].timings.back().subject = "mine.py";
  EXPECT_THAT(gaps_between(before, after),
              ElementsAre("w0 of mine.py: the new run has no warm time"));
}

TEST(Comparing, AKernelWithOnlyWallTimesNeedsTheSameHost) {
  Results before = some_results(2);
  before.rows[1].timings = {timing(kOurs, kWall, 50)};
  for (std::string Results::* setting : {&Results::cpu, &Results::caller}) {
    Results after = before;
    after.*setting = "another";
    EXPECT_THAT(gaps_between(before, after),
                ElementsAre(HasSubstr("w1 of kvassay: it has only wall times, from different")));
  }
}

TEST(Comparing, NoiseThatWouldHideADoubledTimeIsNoPass) {
  Results after = some_results();
  after.rows[0].timings[kOursWarm] = timing(kOurs, kWarm, 19, 0.75);
  EXPECT_THAT(gaps_between(some_results(), after), ElementsAre(HasSubstr("too noisy to judge")));
}

TEST(Comparing, LeavesOutWallTimesFromAnotherCaller) {
  Results after = some_results();
  after.caller = "C++";
  stretch(after.rows[0], kOursWall, 3);
  EXPECT_THAT(slower(some_results(), after), IsEmpty());
}

TEST(Comparing, AKernelThatFailsItsCheckIsARegression) {
  Results after = some_results();
  after.rows[2].timings.clear();
  after.rows[2].omissions = {{"kvassay", "wrong values in out", true}};
  const Comparison comparison = Comparison::of(some_results(), after, 0.05);
  EXPECT_EQ(status_of(comparison), ExitStatus::kFoundSomething);
  EXPECT_THAT(comparison.failures, Contains(HasSubstr("w2: kvassay FAILED")));
}

}  // namespace
}  // namespace kvassay::bench
