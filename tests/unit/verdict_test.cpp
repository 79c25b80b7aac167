#include "campaign/verdict.h"

#include <gmock/gmock.h>

#include "fuzz/skip_counts.h"

namespace kvassay::campaign {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::Pair;

TEST(Verdict, PassesOnlyIfAllThatWasAskedForWasTested) {
  EXPECT_EQ(reach_verdict({}).status, ExitStatus::kCouldNotRun);
  EXPECT_EQ(reach_verdict({.asked = {"a"}, .tested = {"a"}}).status, ExitStatus::kAllWell);
  const RunVerdict forgotten = reach_verdict({.asked = {"a", "b"}, .tested = {"a"}});
  EXPECT_EQ(forgotten.status, ExitStatus::kCouldNotRun);
  EXPECT_THAT(forgotten.untested, ElementsAre(Field(&Untested::what, "b")));
}

TEST(Verdict, AFaultOutranksAGapUnlessItIsMuted) {
  Evidence evidence{.tested = {"a"}, .untested = {{"b", "it was skipped"}}, .faults = {{"wrong"}}};
  EXPECT_EQ(reach_verdict(evidence).status, ExitStatus::kFoundSomething);
  evidence.faults.front().is_muted = true;
  EXPECT_EQ(reach_verdict(evidence).status, ExitStatus::kCouldNotRun);
  evidence.untested.clear();
  EXPECT_EQ(reach_verdict(evidence).status, ExitStatus::kAllWell);
}

TEST(Verdict, AnOpNeedsAHundredValidCallsAndOneInTenOfItsPlainOnes) {
  EXPECT_FALSE(
      why_untested({.valid_calls = 100, .plain_calls_run = 10, .plain_calls_skipped = 90}));
  EXPECT_TRUE(why_untested({.valid_calls = 99, .plain_calls_run = 99}));
  EXPECT_TRUE(why_untested({.valid_calls = 500, .plain_calls_run = 10, .plain_calls_skipped = 91}));
}

TEST(SkipCounts, JoinsReasonsThatDifferOnlyInNumbers) {
  fuzz::SkipCounts skips;
  for (const char* reason : {"heads is 3", "heads is 12", "no float16", "no float32"})
    skips.add(reason);
  EXPECT_THAT(skips.by_reason(),
              ElementsAre(Pair("heads is 3", 2), Pair("no float16", 1), Pair("no float32", 1)));
}

TEST(SkipCounts, LosesNoSkipHoweverManyReasonsThereAre) {
  fuzz::SkipCounts skips;
  for (int i = 0; i < 1000; ++i) skips.add("reason" + std::to_string(i) + std::string(i, '!'));
  int64_t total = 0;
  for (const auto& [reason, count] : skips.by_reason()) total += count;
  EXPECT_EQ(total, 1000);
}

}  // namespace
}  // namespace kvassay::campaign
