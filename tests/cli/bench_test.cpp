#include <gmock/gmock.h>

#include <csignal>

#include "support/text_file.h"
#include "tests/support/command.h"
#include "tests/support/results.h"

namespace kvassay::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(BenchCommand, TimesTheReferenceAndSavesWhatCompareAndShowRead) {
  const TempFolder folder;
  const std::string out = folder / "new folder/run.json";
  const Finished run = kvassay({"bench", "--backend", "reference", "--filter",
                                "^scatter/8x512|write/decode-small/all", "--out", out});
  ASSERT_EQ(run.status, 0) << run.err;
  const bench::Results results = bench::read_results(support::read_file(out));
  ASSERT_EQ(results.rows.size(), 2);
  EXPECT_EQ(results.gpu, "");
  for (const bench::Row& row : results.rows) {
    ASSERT_EQ(row.timings.size(), 1);
    EXPECT_GE(row.find(bench::kReference, bench::kWall)->samples.size(), 3);
  }
  EXPECT_THAT(run.out, HasSubstr(kvassay({"show", out}).out));
  EXPECT_THAT(kvassay({"compare", out, out}).out, HasSubstr("0 slower, 0 faster, 2 within 5%"));
  EXPECT_THAT(kvassay({"show", out, "--as", "svg"}).err, HasSubstr("no GPU times"));
}

TEST(BenchCommand, AnInterruptedRunKeepsTheOldResultsAndItsOwn) {
  const TempFolder folder;
  const std::string out = folder.write("run.json", "the baseline");
  Command command(kvassay_words({"bench", "--backend", "reference", "--out", out}));
  ASSERT_TRUE(command.await_error_text("[3/"));
  kill(command.pid(), SIGKILL);
  command.wait();
  EXPECT_EQ(support::read_file(out), "the baseline");
  EXPECT_GE(bench::read_results(support::read_file(out + ".partial")).rows.size(), 2);
}

TEST(BenchCommand, AWorkloadThatWasAskedForAndNeedsAGpuIsNoPass) {
  const TempFolder folder;
  const Finished run = kvassay({"bench", "--backend", "reference", "--filter",
                                "^scatter/8x512|^attention.*/long", "--out", folder / "run.json"});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, HasSubstr("it needs a GPU"));
  EXPECT_EQ(bench::read_results(support::read_file(folder / "run.json")).rows.size(), 1);
}

TEST(CompareCommand, VanishedWorkloadsAreNoPassUntilAFilterDropsThem) {
  const TempFolder folder;
  const std::string eight = folder.write("eight.json", write_results(some_results(8)));
  const std::string one = folder.write("one.json", write_results(some_results(1)));
  const Finished run = kvassay({"compare", eight, one, "--markdown", folder / "table.md"});
  EXPECT_EQ(run.status, 2);
  for (const std::string& text : {run.out, support::read_file(folder / "table.md")})
    EXPECT_THAT(text, HasSubstr("Not compared: w7: the new run does not have this workload"));
  EXPECT_EQ(kvassay({"compare", eight, one, "--filter", "w0"}).status, 0);
  EXPECT_EQ(kvassay({"compare", eight, one, "--filter", "w[01]"}).status, 2);
  EXPECT_EQ(kvassay({"compare", eight, one, "--filter", "nothing"}).status, 2);
  EXPECT_THAT(kvassay({"compare", eight, one, "--filter", "("}).err,
              HasSubstr("no regular expression"));
}

TEST(CompareCommand, ASlowdownGivesStatus1AndBothTables) {
  const TempFolder folder;
  bench::Results results = some_results();
  const std::string before = folder.write("old.json", write_results(results));
  results.rows[0].timings[0] = timing(bench::kOurs, bench::kWarm, 11);
  const std::string after = folder.write("new.json", "\xEF\xBB\xBF" + write_results(results));

  const Finished run = kvassay({"compare", before, after, "--markdown", folder / "table.md"});
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.out, HasSubstr("SLOWER"));
  EXPECT_THAT(support::read_file(folder / "table.md"),
              HasSubstr("| w0 | kvassay | warm | 10.0 | 11.0 | 1.100 ±"));
  EXPECT_THAT(kvassay({"compare", before, after, "--changes"}).out, Not(HasSubstr("w1")));
  EXPECT_EQ(kvassay({"compare", before, after, "--threshold", "12"}).status, 0);
  EXPECT_EQ(kvassay({"compare", after, before}).status, 0);
  EXPECT_THAT(kvassay({"compare", before, after, "--markdown", after}).err,
              HasSubstr("would overwrite"));
}

TEST(CompareCommand, WritesThroughALink) {
  const TempFolder folder;
  const std::string run = folder.write("run.json", write_results(some_results()));
  std::filesystem::create_symlink(folder / "table.md", folder / "link.md");
  for (const char* threshold : {"7", "9"}) {
    kvassay({"compare", run, run, "--threshold", threshold, "--markdown", folder / "link.md"});
    EXPECT_THAT(support::read_file(folder / "table.md"),
                HasSubstr(std::string("within ") + threshold));
  }
}

TEST(CompareCommand, RunsWithNothingInCommonAreNoPass) {
  const TempFolder folder;
  const std::string some = folder.write("some.json", write_results(some_results()));
  const std::string none = folder.write("none.json", write_results(some_results(0)));
  EXPECT_EQ(kvassay({"compare", some, none}).status, 2);
  bench::Results lost = some_results();
  lost.gpu = "";
  EXPECT_EQ(kvassay({"compare", some, folder.write("lost.json", write_results(lost))}).status, 2);
  const Finished run = kvassay({"compare", some, folder.write("case.json", kScatterCase)});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, HasSubstr("case.json: format: must be \"kvassay-bench/1\""));
}

}  // namespace
}  // namespace kvassay::testing
