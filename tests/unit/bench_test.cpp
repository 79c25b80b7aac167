#include <gmock/gmock.h>

#include "bench/report.h"
#include "bench/run/session.h"
#include "campaign/bench_evidence.h"
#include "harness/specs/work.h"
#include "ops/canary/workloads.h"
#include "ops/topk/workloads.h"
#include "support/file_error.h"
#include "support/text_file.h"
#include "tests/support/files.h"
#include "tests/support/results.h"

namespace kvassay::bench {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::some_results;
using ::testing::ThrowsMessage;

// The reference with a clock that always reads 7, and perhaps with no effect at all.
class FakeSubject : public Subject {
 public:
  FakeSubject(std::string name, bool is_right) : name_(std::move(name)), is_right_(is_right) {}

  std::string_view name() const override { return name_; }
  std::string device() const override { return ""; }
  int64_t workspace_bytes(const harness::Op& /*op*/,
                          const harness::Layout& /*layout*/) const override {
    return 0;
  }
  harness::Result run(const harness::Op& op, const harness::Image& image) override {
    return is_right_ ? harness::make_reference_backend()->run(op, image) : harness::Result();
  }
  std::vector<Clock> take_clocks() override {
    return {{kWarm, [] { return 7.0; }}};
  }

 private:
  std::string name_;
  bool is_right_;
};

TEST(Bench, TimesOnlyWhatHasPassedItsCheck) {
  std::vector<std::unique_ptr<Subject>> subjects;
  subjects.push_back(std::make_unique<FakeSubject>("idle", false));
  subjects.push_back(std::make_unique<FakeSubject>("right", true));
  const Row row = measure({"small", "", [] { return ops::scatter_case({3, 5}); }, 1}, subjects);
  ASSERT_THAT(row.timings, ElementsAre(Field(&Timing::subject, "right")));
  EXPECT_THAT(row.timings[0].samples, Each(7.0));
  ASSERT_THAT(row.omissions, ElementsAre(Field(&Omission::has_failed, true)));
  EXPECT_THAT(row.omissions[0].why, HasSubstr("pool_out"));
}

TEST(Bench, PassesOnlyIfOurKernelWasTimedOnEveryWorkload) {
  Results results = some_results(2);
  const auto verdict = [&](const std::vector<std::string>& asked, const std::string& peer = "") {
    return campaign::reach_verdict(campaign::evidence_of_run(results, asked, peer));
  };
  EXPECT_EQ(verdict({"w0", "w1"}, "sglang").status, campaign::ExitStatus::kAllWell);
  EXPECT_EQ(verdict({"w0", "w1", "w2"}).status, campaign::ExitStatus::kCouldNotRun);

  results.peer = "mine.py";
  EXPECT_THAT(verdict({"w0", "w1"}, "mine.py").untested,
              ElementsAre(campaign::Untested{"the peer mine.py", "it was timed on no workload"}));

  results.rows[1].timings = {testing::timing(kReference, kWall, 900)};
  results.rows[1].omissions = {{"kvassay", "the GPU cannot allocate 9 bytes", false}};
  EXPECT_THAT(verdict({"w0", "w1"}).untested,
              ElementsAre(campaign::Untested{"w1", "the GPU cannot allocate 9 bytes"}));
  results.rows[1].omissions[0].has_failed = true;
  EXPECT_EQ(verdict({"w0", "w1"}).status, campaign::ExitStatus::kFoundSomething);
}

TEST(Bench, WorkIsWhatTheOpMustTouch) {
  const auto work_of = [](const harness::Case& call) { return op_of(call).work(call); };
  const ops::Batch batch = ops::Batch::even("", 3, 100, 200, 20);
  EXPECT_EQ(work_of(ops::scatter_case({3, 5})).device_bytes, 8 * 12 + 3 * 16);
  EXPECT_EQ(work_of(ops::plan_case(batch)).device_bytes, 60 * 48 + 3 * 40);
  EXPECT_EQ(work_of(ops::verify_case(batch, RealKvHashMode::kPartial)).device_bytes, 60 * 96);
  EXPECT_EQ(work_of(ops::verify_case(batch, RealKvHashMode::kAll)).serial_mixes, 256);
  EXPECT_EQ(work_of(ops::write_case(batch, RealKvHashMode::kAll)).serial_mixes, 600);
  EXPECT_EQ(work_of(ops::commit_case(10)).host_bytes, 10 * 58 * 8 * 4);
  EXPECT_EQ(work_of(ops::get_case(10)).host_bytes, 9 * 58 * 8 * 4);
}

TEST(Results, SurviveBeingWritten) {
  Results results = some_results();
  results.rows[0].timings[1].control = 21.5;
  results.rows[0].timings[0].variant = "staged";
  results.rows[1].omissions = {{"a \"peer\"", "line\nbreak", true}};
  results.ceilings->cached_bytes_a_microsecond = {{4096, 9e6}, {8192, 7e6}};
  EXPECT_EQ(read_results(write_results(results)), results);
}

TEST(Results, AFloorUsesTheSpeedOfTheCacheThatTheWorkFits) {
  const Ceilings ceilings{1e-3, 1e-3, 10, 10, {{1000, 100}, {2000, 50}, {4000, 20}}};
  EXPECT_EQ(ceilings.floor_of({.device_bytes = 500}), 5);
  EXPECT_EQ(ceilings.floor_of({.device_bytes = 1500}), 15);
  EXPECT_EQ(ceilings.floor_of({.device_bytes = 2000}), 40);
  EXPECT_EQ(ceilings.floor_of({.device_bytes = 8000}), 800);
}

TEST(Results, AFaultIsNamedByItsKey) {
  const std::string good = write_results(some_results(2));
  const std::vector<std::array<std::string, 3>> faults{
      {"bench/1", "bench/2", "format: must be \"kvassay-bench/1\""},
      {"[9.95,", "[-1,", "workloads[0].timings[0].samples_us[0]"},
      {"[9.95,", "[NaN,", "samples_us[0]"},
      {"\"w1\"", "\"w0\"", "stands twice"},
      {"\"wall\"", "\"warm\"", "stands twice"},
      {"\"launch_us\":1.0", "\"launch_us\":0", "ceilings.launch_us"}};
  for (const auto& [old, broken, message] : faults) {
    const std::string text = testing::replaced(good, old, broken);
    EXPECT_THAT([&] { read_results(text); }, ThrowsMessage<support::FileError>(HasSubstr(message)));
  }
}

TEST(Report, GivesTheRatioTheFloorAndAMissedTarget) {
  Results results = some_results(2);
  results.rows[1].target = 2.5;
  const std::string text = report(results, support::Markup::kMarkdown);
  EXPECT_THAT(text, HasSubstr("| w0 | 10.0 ±0% | 20.0 ±0% | 2.00x | 1.5x | 5.00 | 50% | 1500 |"));
  EXPECT_THAT(text, HasSubstr("| 2.00x | SHORT of 2.5x |"));
  EXPECT_THAT(text, HasSubstr("Targets met: 1 of the 2"));
}

TEST(Report, HoldsAttentionToItsFastestPeerAndToTheOneThatItsTargetNames) {
  Results results = some_results(3);
  const std::array fastest_times{9.0, 11.0, 11.0};
  for (size_t i = 0; i < results.rows.size(); ++i) {
    results.rows[i].workload.insert(0, "attention/");
    results.rows[i].peer = "flash-attention";
    results.rows[i].target = i < 2 ? 2 : 4;
    results.rows[i].timings = {testing::timing(kOurs, kWarm, 10),
                               testing::timing("flash-attention", kWarm, 30),
                               testing::timing("cudnn", kWarm, fastest_times.at(i))};
  }
  const std::string text = report(results, support::Markup::kMarkdown);
  EXPECT_THAT(text, HasSubstr("| 0.90x | SHORT of 1x fastest, 2x flash-attention |"));
  EXPECT_THAT(text, HasSubstr("| 1.10x | 1x fastest, 2x flash-attention |"));
  EXPECT_THAT(text, HasSubstr("| 1.10x | SHORT of 1x fastest, 4x flash-attention |"));
  EXPECT_THAT(text, HasSubstr("a geometric mean of 1.03x over 3 rows"));
}

TEST(Report, KeepsTextAsText) {
  Results results = some_results(1);
  results.rows[0].workload = "<b>|\x1b\n&";
  EXPECT_THAT(report(results, support::Markup::kMarkdown), HasSubstr(R"(| \<b\>\|\\x1b \& |)"));
  EXPECT_THAT(report(results, support::Markup::kPlain), Not(HasSubstr("\x1b")));
  EXPECT_THAT(chart(results), HasSubstr(R"(>&#60;b&#62;|\x1b &#38;<)"));
}

TEST(Report, ACommandCanBeCopiedFromTheRawMarkdown) {
  Results results = some_results(1);
  results.command = "kvassay bench --filter '^(kv_store|merge)/'";
  EXPECT_THAT(report(results, support::Markup::kMarkdown),
              HasSubstr("\n- Command: `" + results.command + "`, from "));
  EXPECT_THAT(report(results, support::Markup::kPlain),
              HasSubstr("\nCommand: " + results.command + ", from "));
  results.command = "a` <b>";
  EXPECT_THAT(report(results, support::Markup::kMarkdown), HasSubstr("Command: `` a` <b> ``, "));
}

TEST(Report, TheManualShowsTheResultsThatItKeeps) {
  const std::filesystem::path docs = testing::source_dir() / "docs";
  for (const std::string run :
       {"performance", "performance-attention", "performance-paged", "performance-kv"}) {
    const Results results = read_results(support::read_file(docs / (run + ".json")));
    EXPECT_THAT(support::read_file(docs / "performance.md"),
                HasSubstr(report(results, support::Markup::kMarkdown)));
    EXPECT_EQ(support::read_file(docs / (run + ".svg")), chart(results));
  }
}

}  // namespace
}  // namespace kvassay::bench
