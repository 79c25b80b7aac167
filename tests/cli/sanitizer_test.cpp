#include <gmock/gmock.h>

#include <set>

#include "cli/replayer.h"
#include "harness/cases/text_file.h"
#include "tests/support/command.h"
#include "tests/support/gpu.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;

// A script stands in for the tool. It notes each start, and like the tool reports at its end.
class StandInSanitizer : public Test {
 protected:
  // Every result is right, and only the tool can tell of the `guilty` cases.
  Words replay(size_t count, size_t jobs, const std::set<size_t>& guilty) const {
    constexpr const char* kTool =
        R"(cd "$0"; echo >>starts; "$@"; if rm guilt; then echo "========= Invalid read"; fi)";
    cli::Backend backend = cli::open_backend({"reference"});
    Words& command = backend.launcher.command;
    command.insert(command.begin(), {"/bin/sh", "-c", kTool, folder_.path()});
    std::vector<cli::CaseSource> cases(count);
    for (size_t index = 0; index < count; ++index) {
      cases[index] = [&, index] {
        if (guilty.contains(index)) folder_.write("guilt", "");
        return std::string(kScatterCase);
      };
    }
    Words verdicts(count);
    cli::replay_each(std::vector(jobs, backend),
                     {{.max_memory = 1 << 20}, cli::Seconds(60), "memcheck"}, cases,
                     [&](size_t index, const cli::Replayed& result) {
                       const harness::Verdict& verdict = result.reply.verdict;
                       const bool passed = verdict.status == harness::Verdict::Status::kPassed;
                       verdicts.at(index) = passed ? "ok" : verdict.fault.what;
                     });
    return verdicts;
  }

  size_t starts() const { return harness::read_file(folder_ / "starts").size(); }

 private:
  TempFolder folder_;
};

TEST_F(StandInSanitizer, SharesFewCasesAmongItsJobs) {
  EXPECT_EQ(replay(8, 3, {}), Words(8, "ok"));
  EXPECT_EQ(starts(), 3);
}

TEST_F(StandInSanitizer, BlamesEachReportOnItsCase) {
  const std::string report = "memcheck: Invalid read";
  EXPECT_THAT(replay(6, 1, {1, 5}), ElementsAre("ok", report, "ok", "ok", "ok", report));
}

TEST(Sanitizer, NeedsTheCudaBackend) {
  const Finished run = kvassay({"replay", "--backend", "emulator", "--sanitizer", "memcheck"});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, HasSubstr("needs the cuda backend"));
}

// The value that is read goes unused, so the result is right and only the tool can tell.
TEST(Sanitizer, BlamesAPlantedReadOnItsCaseOnAGpu) {
  if (const auto reason = reason_to_skip_gpu_test()) GTEST_SKIP() << *reason;
  const TempFolder folder;
  folder.write("a.json", kvassay({"errors", "--example", "plan.prefix_lens.dtype"}).out);
  folder.write("b.json", kScatterCase);
  folder.write("c.json", kvassay({"errors", "--example", "plan.prefix_lens.rank"}).out);
  const Finished plain =
      kvassay({"replay", "--backend", "cuda", folder.path()}, with_mutant("read_overrun"));
  EXPECT_EQ(plain.last_line(), "3 passed, 0 failed, 0 skipped");

  const Finished run =
      kvassay({"replay", "--sanitizer", "memcheck", folder.path()}, with_mutant("read_overrun"));
  if (run.err.find("needs compute-sanitizer") != std::string::npos) GTEST_SKIP() << run.err;
  EXPECT_THAT(run.out, HasSubstr("b.json: memcheck: Invalid __global__ read")) << run.err;
  EXPECT_EQ(run.last_line(), "2 passed, 1 failed, 0 skipped");
}

}  // namespace
}  // namespace kvassay::testing
