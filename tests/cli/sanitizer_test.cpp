#include <gmock/gmock.h>

#include <cstdlib>
#include <set>

#include "campaign/workers/compute_sanitizer.h"
#include "campaign/workers/parallel_runs.h"
#include "campaign/workers/sanitizer_output.h"
#include "support/text_file.h"
#include "tests/support/command.h"
#include "tests/support/gpu.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;

constexpr std::string_view kReport = R"(========= Invalid __global__ read of size 4 bytes
=========     at scatter()+0x90 in scatter.cu:34
=========     by thread (0,0,0) in block (0,0,0)
=========
========= ERROR SUMMARY: 1 error
)";
constexpr std::string_view kClean = "========= ERROR SUMMARY: 0 errors\n";
constexpr std::string_view kUnsupported = R"(========= Error: Device not supported.
=========
========= ERROR SUMMARY: 1 error
)";

// A script stands in for the tool. It notes each start, and like the tool reports at its end.
class StandInSanitizer : public Test {
 protected:
  StandInSanitizer() : old_path_(std::getenv("PATH")) {
    constexpr const char* kTool = R"sh(#!/bin/sh
      cd "$(dirname "$0")"; echo >>starts
      while [ "${1#--}" != "$1" ]; do shift 2; done
      echo "========= COMPUTE-SANITIZER"; "$@"
      if [ -e guilt ]; then cat guilt; rm guilt; else cat usual; fi)sh";
    std::filesystem::permissions(folder_.write("compute-sanitizer", kTool),
                                 std::filesystem::perms::owner_all);
    always_print(kClean);
    setenv("PATH", (folder_.path().string() + ":" + old_path_).c_str(), 1);
  }
  ~StandInSanitizer() override { setenv("PATH", old_path_.c_str(), 1); }

  void always_print(std::string_view text) const { folder_.write("usual", text); }

  // Every result is right, and the tool prints `text` only if it has run a `guilty` case.
  Words replay(size_t count, size_t jobs, const std::set<size_t>& guilty,
               std::string_view text = kReport) const {
    campaign::OpenedBackend backend = campaign::open_backend({"reference"});
    backend.runs_on = "cuda";
    backend = campaign::under_sanitizer(backend, "memcheck");
    folder_.write("starts", "");
    std::vector<campaign::CaseSource> cases(count);
    for (size_t index = 0; index < count; ++index) {
      cases[index] = [&, index] {
        if (guilty.contains(index)) folder_.write("guilt", text);
        return std::string(kScatterCase);
      };
    }
    Words verdicts(count);
    campaign::run_in_parallel(
        std::vector(jobs, backend), {{.max_memory = 1 << 20}, support::Seconds(60), "memcheck"},
        cases, [&](size_t index, const campaign::CaseResult& result) {
          const harness::Verdict& verdict = result.reply.verdict;
          const bool passed = verdict.status == harness::Verdict::Status::kPassed;
          verdicts.at(index) = passed ? "ok" : verdict.fault.what;
        });
    return verdicts;
  }

  size_t starts() const { return support::read_file(folder_ / "starts").size(); }

 private:
  TempFolder folder_;
  std::string old_path_;
};

TEST_F(StandInSanitizer, SharesFewCasesAmongItsJobs) {
  EXPECT_EQ(replay(8, 3, {}), Words(8, "ok"));
  EXPECT_EQ(starts(), 3);
}

TEST_F(StandInSanitizer, BlamesEachReportOnItsCase) {
  const std::string report = "memcheck: Invalid __global__ read of size 4 bytes";
  EXPECT_THAT(replay(6, 1, {1, 5}), ElementsAre("ok", report, "ok", "ok", "ok", report));
}

TEST_F(StandInSanitizer, PassesOverTheToolsOwnWarning) {
  always_print("========= Warning: An option will be ignored.\n" + std::string(kClean));
  EXPECT_EQ(replay(2, 1, {}), Words(2, "ok"));
}

TEST_F(StandInSanitizer, RefusesADeviceThatTheToolCannotCheck) {
  always_print(kUnsupported);
  EXPECT_THAT([&] { replay(1, 1, {}); },
              ThrowsMessage<support::CannotRun>(HasSubstr("Device not supported")));
}

TEST_F(StandInSanitizer, NeitherPassesNorBlamesCasesThatTheToolFailedToCheck) {
  EXPECT_THAT(replay(2, 1, {1}, kUnsupported),
              Each("compute-sanitizer did not check it: Error: Device not supported."));
}

TEST_F(StandInSanitizer, FindsAReportInAFloodOfOutput) {
  const std::string noise(2 << 20, '.');
  EXPECT_THAT(replay(1, 1, {0}, noise + std::string(kReport) + noise),
              ElementsAre(StartsWith("memcheck: Invalid __global__ read")));
}

campaign::SanitizerOutcome outcome_of(const std::string& message, const std::string& summary) {
  return campaign::read_sanitizer_output(
      "========= COMPUTE-SANITIZER\n========= " + message + "\n========= \n========= " + summary,
      "racecheck");
}

TEST(SanitizerOutput, KnowsEachKindOfReport) {
  for (const std::string message :
       {"Error: Race reported between Write access at f()+0x90 in a.cu:41",
        "Warning: Race reported between Write access at f()+0x90 in a.cu:41",
        "Warning: (Warp Level Programming) Potential RAW hazard detected at __shared__ 0x8c",
        "Barrier error detected. Divergent thread(s) in warp",
        "Uninitialized __global__ memory read of size 4 bytes",
        "Illegal instruction\n=========     by thread (1,0,0) in block (0,0,0)"}) {
    const auto report = outcome_of(message, "ERROR SUMMARY: 1 error").report;
    ASSERT_TRUE(report) << message;
    EXPECT_EQ(report->what, "racecheck: " + message.substr(0, message.find('\n')));
  }
}

TEST(SanitizerOutput, TakesAGapInTheCheckingForNeitherAFaultNorAPass) {
  const std::string clean = "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)";
  EXPECT_EQ(outcome_of("", clean).failure, "");
  for (const auto& [message, summary] : std::vector<std::pair<std::string, std::string>>{
           {"Internal Sanitizer Error: The Sanitizer failed to handle a hardware exception.",
            clean},
           {"Warning: Detected overflow of tracked structures. Results might be incorrect.", clean},
           {"Warning: CUDA initialized before the Sanitizer. The Sanitizer will be disabled",
            clean},
           {"Error: Target application terminated before first instrumented API call", ""},
           {"Warning: Error buffer overflow has been detected. Some records have been dropped",
            clean},
           {"Invalid driver state: CUDA is already initialized", "ERROR SUMMARY: 1 error"},
           {"Something new", "ERROR SUMMARY: 10 errors"},
           {"", ""}}) {
    const campaign::SanitizerOutcome outcome = outcome_of(message, summary);
    EXPECT_FALSE(outcome.report) << message;
    EXPECT_NE(outcome.failure, "") << message;
  }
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
