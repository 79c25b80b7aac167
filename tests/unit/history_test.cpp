#include "campaign/state/history.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "campaign/state/json_files.h"
#include "support/file_error.h"
#include "support/text_file.h"
#include "tests/support/files.h"

namespace kvassay::campaign {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum Status;

NightFinding seen(const std::string& what, int64_t failures, const std::string& kind = "result") {
  NightFinding finding{.record = {.source = "case",
                                  .backend = "emulator",
                                  .subject = "plan",
                                  .kind = kind,
                                  .what = what,
                                  .symptoms = {what},
                                  .case_text = "case of " + what},
                       .tonight = {.failures = failures, .runs = 5}};
  finding.record.id = id_for(finding.record);
  return finding;
}

class Nights : public ::testing::Test {
 protected:
  NightSummary night_of(std::vector<NightFinding> findings, std::vector<campaign::Run> runs = {}) {
    if (runs.empty()) runs = {{std::to_string(history.nights.size())}};
    NightSummary night{
        .runs = runs, .findings = std::move(findings), .stages = {{"corpus", "", 1, 1}}};
    judge(night, history);
    return night;
  }

  // Of one fault, given its failures in five runs each night.
  std::vector<std::string> statuses(const std::vector<int>& failures,
                                    const std::string& kind = "result") {
    std::vector<std::string> names;
    for (const int count : failures) {
      const NightSummary night = night_of({seen("a", count, kind)});
      names.emplace_back(night.findings.empty() ? "-" : status_name(night.findings[0].status));
      EXPECT_EQ(night.verdict() == NightSummary::kFailed,
                names.back() != "-" && names.back() != "fixed");
    }
    return names;
  }

  History history;
};

TEST_F(Nights, AFindingIsNewThenKnownFixedAndBackAgain) {
  EXPECT_THAT(statuses({0, 5, 5, 0, 0, 5, 5}),
              ElementsAre("-", "new", "known", "fixed", "-", "back again", "known"));
}

TEST_F(Nights, AFlakyFindingIsFixedOnlyAfterAQuietWeek) {
  EXPECT_THAT(statuses({2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1}),
              ElementsAre("new", "flaky", "flaky", "flaky", "flaky", "flaky", "flaky", "flaky",
                          "flaky", "fixed", "back again"));
}

TEST_F(Nights, AHangThatShowedOnceFailsNightsLikeAnyFault) {
  EXPECT_THAT(statuses({1, 0, 5, 5}, "hang"), ElementsAre("new", "flaky", "known", "known"));
}

TEST_F(Nights, AFlakyFindingWithAKnownRateIsFixedByEnoughPasses) {
  NightFinding finding = seen("a", 1);
  finding.record.needs = {.is_intermittent = true, .reruns = 1000, .failed_reruns = 10};
  night_of({finding});
  finding.tonight = {.runs = 1999};
  EXPECT_EQ(night_of({finding}).verdict(), NightSummary::kFailed);
  finding.tonight = {.runs = 1};
  EXPECT_EQ(night_of({finding}).count(kFixed), 1);
  EXPECT_EQ(night_of({finding}).verdict(), NightSummary::kClean);
}

TEST_F(Nights, AFindingThatWasNotCheckedIsNotFixed) {
  night_of({seen("a", 5)});
  const NightSummary night = night_of({});
  ASSERT_EQ(night.findings.size(), 1);
  EXPECT_EQ(night.findings[0].status, kKnown);
  EXPECT_EQ(night.findings[0].tonight.runs, 0);
  EXPECT_EQ(night.exit_status(), ExitStatus::kFoundSomething);
  EXPECT_THAT(night.findings[0].caveats, ElementsAre(HasSubstr("was not run")));
}

TEST_F(Nights, AMutedFindingHidesNoOtherFaultOfItsKind) {
  night_of({seen("a", 5)});
  history.records[0].muted = "it is being fixed";
  EXPECT_EQ(night_of({seen("a", 5)}).verdict(), NightSummary::kClean);
  NightFinding other = seen("a", 5);
  other.record.case_text = "another case";
  other.record.id = id_for(other.record);
  const NightSummary night = night_of({seen("a", 5), other});
  EXPECT_EQ(night.verdict(), NightSummary::kFailed);
  EXPECT_EQ(night.count(kNew), 1);
}

TEST_F(Nights, ABugThatComesWithAFixIsNewThoughItLooksTheSame) {
  night_of({seen("a", 5)});
  history.records[0].muted = "it is being fixed";
  NightFinding fresh = seen("a", 5);
  fresh.record.case_text = "another case";
  fresh.record.id = id_for(fresh.record);
  const NightSummary night = night_of({seen("a", 0), fresh});
  EXPECT_EQ(night.count(kFixed), 1);
  EXPECT_EQ(night.count(kNew), 1);
  EXPECT_EQ(history.records[0].case_text, "case of a");
  EXPECT_EQ(night_of({seen("a", 5), fresh}).verdict(),
            NightSummary::kFailed);  // The mute has ended.
}

TEST_F(Nights, TwoShardsThatFindOneFaultGiveOneFinding) {
  NightFinding first = seen("a", 5);
  first.record.needs.patterns = {{{.what = "a"}, {}}};
  NightFinding second = first;
  second.record.id = second.record.case_text = "another";
  EXPECT_EQ(night_of({first, second}, {{"one"}, {"two"}}).findings.size(), 1);
}

TEST_F(Nights, AnInterruptedNightIsIncomplete) {
  EXPECT_EQ(night_of({}, {{.id = "one", .interrupted = true}}).verdict(),
            NightSummary::kIncomplete);
}

TEST_F(Nights, ALostGpuKeepsEveryNightIncompleteUnlessItIsNotAskedFor) {
  const auto lost_with = [&](const Scope& scope) {
    const NightSummary night =
        night_of({}, {{.id = std::to_string(history.nights.size()), .scope = scope}});
    EXPECT_EQ(night.verdict(),
              night.gaps.empty() ? NightSummary::kClean : NightSummary::kIncomplete);
    std::vector<std::string> parts(night.gaps.size());
    std::ranges::transform(night.gaps, parts.begin(), &Gap::part);
    return parts;
  };
  const Scope both{{"cuda"}, {"cuda", "cuda/gpus/1", "cuda/gpus/2"}};
  const Scope one{{"cuda"}, {"cuda", "cuda/gpus/1"}};
  EXPECT_THAT(lost_with(both), ElementsAre());
  EXPECT_THAT(lost_with(one), ElementsAre("cuda/gpus/2"));
  EXPECT_THAT(lost_with(one), ElementsAre("cuda/gpus/2"));
  EXPECT_THAT(lost_with({{"cuda"}}), ElementsAre("cuda"));
  EXPECT_THAT(lost_with({{"emulator"}, {"emulator"}}), ElementsAre());
  EXPECT_THAT(lost_with(both), ElementsAre());
}

TEST_F(Nights, ALateShardJoinsItsOwnNight) {
  EXPECT_EQ(night_of({seen("a", 5)}, {{"one"}}).count(kNew), 1);
  EXPECT_EQ(night_of({seen("a", 5)}, {{"next night"}}).count(kKnown), 1);
  const NightSummary whole = night_of({seen("a", 5), seen("b", 5, "crash")}, {{"one"}, {"two"}});
  EXPECT_EQ(whole.number, 1);
  EXPECT_EQ(whole.count(kNew), 2);

  const std::string before = write_history(history);
  EXPECT_EQ(night_of({seen("a", 5)}, {{"one"}}).count(kNew), 2);
  EXPECT_EQ(write_history(history), before);
}

TEST_F(Nights, TheBaselineMovesOnlyToASurelyFasterTimeOrOnRequest) {
  const auto baseline_after = [&](double time, bool renews = false) {
    NightSummary night{.runs = {{std::to_string(history.nights.size())}}};
    night.timings = {.gpu = "G", .rows = {{"w", 1, {}, {{"kvassay", "warm", {time, time}}}}}};
    const std::string machine = machine_of(*night.timings);
    if (history.baselines.contains(machine) && !renews) night.baseline = history.baselines[machine];
    judge(night, history);
    return history.baselines[machine].rows.at(0).timings.at(0).median();
  };
  EXPECT_EQ(baseline_after(100), 100);
  EXPECT_EQ(baseline_after(104), 100);
  EXPECT_EQ(baseline_after(97), 100);
  EXPECT_EQ(baseline_after(80), 80);
  EXPECT_EQ(baseline_after(120), 80);
  EXPECT_EQ(baseline_after(120, true), 120);
}

// Keys may have been added, but every stored value must be where it was.
void expect_kept(const nlohmann::json& stored, const nlohmann::json& rewritten) {
  for (const nlohmann::json& change : nlohmann::json::diff(stored, rewritten))
    EXPECT_EQ(change.at("op"), "add") << change;
}

// The folder was written by the first release, and must never be rewritten.
TEST(StoredNights, StayReadable) {
  const auto folder = testing::source_dir() / "tests/stored/night-1";
  const auto beside = [](const std::filesystem::path& place) {
    return [=](const std::string& name) {
      return exists(place / name) ? support::read_file(place / name) : "";
    };
  };
  const std::string summary = support::read_file(folder / "summary.json");
  const NightSummary night = read_night(summary, beside(folder));
  expect_kept(nlohmann::json::parse(summary), nlohmann::json::parse(write_night(night)));
  EXPECT_EQ(night.exit_status(), ExitStatus::kFoundSomething);
  ASSERT_EQ(night.findings.size(), 1);

  const std::string state = support::read_file(folder / "state/history.json");
  const History history = read_history(state, beside(folder / "state"));
  const std::string rewritten = write_history(history);
  expect_kept(nlohmann::json::parse(state), nlohmann::json::parse(rewritten));
  EXPECT_EQ(write_history(read_history(rewritten, beside(folder / "state"))), rewritten);
  EXPECT_FALSE(history.records.at(0).needs.empty());
  EXPECT_EQ(history.records.at(0), night.findings[0].record);

  EXPECT_THAT([&] { read_history(testing::replaced(state, "state/1", "state/2"), {}); },
              ThrowsMessage<support::FileError>(HasSubstr("needs a later kvassay")));
}

}  // namespace
}  // namespace kvassay::campaign
