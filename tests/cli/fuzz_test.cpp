#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "support/text_file.h"
#include "tests/support/command.h"

namespace kvassay::testing {
namespace {

using nlohmann::json;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

json read_summary(const std::string& out) {
  return json::parse(support::read_file(out + "/summary.json"));
}

Words long_fuzz(Words arguments) {
  arguments.insert(arguments.begin(),
                   {"fuzz", "--backend", "emulator", "--time", "300", "--seed", "1"});
  return arguments;
}

// Runs for as long as it takes to print `text`, however slow the machine.
Finished fuzz_until(std::string_view text, const Words& arguments, const Words& environment = {}) {
  Command command(kvassay_words(long_fuzz(arguments)), environment);
  EXPECT_TRUE(command.await_error_text(text));
  for (int i = 0; i < 2; ++i) kill(command.pid(), SIGINT);  // As timeout(1) does.
  return command.wait();
}

TEST(Fuzz, EndsWithASummaryThatAddsUp) {
  const TempFolder out;
  const Finished run = kvassay({"fuzz", "--backend", "emulator", "--time", "4", "--until-tested",
                                "--jobs", "2", "--out", out.path()});
  EXPECT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_THAT(run.err, HasSubstr("errors fired, 0 findings"));
  EXPECT_THAT(run.out, HasSubstr("No findings"));

  const json summary = read_summary(out.path());
  EXPECT_EQ(summary["format"], "kvassay-summary/1");
  EXPECT_EQ(summary["backend"], "emulator");
  EXPECT_EQ(summary["findings"], 0);
  EXPECT_EQ(summary["interrupted"], false);
  EXPECT_GE(summary["seconds"], 4);
  EXPECT_GT(summary["rules_fired"], 0);
  EXPECT_EQ(summary["execs"],
            int64_t{summary["valid"]} + int64_t{summary["bad_data"]} + int64_t{summary["refused"]});
  EXPECT_EQ(summary["rules_total"],
            size_t{summary["rules_fired"]} + summary["rules_not_fired"].size());
  EXPECT_EQ(summary["verdict"], "clean");
  for (const auto& [op, counts] : summary["ops"].items()) EXPECT_GE(counts["valid"], 100) << op;
  // Only the summary, the empty findings/ and the lock are left.
  EXPECT_EQ(std::distance(std::filesystem::recursive_directory_iterator(out.path()), {}), 3);
}

TEST(Fuzz, KeepsToTheChosenOpAndSumsUpWhenInterrupted) {
  const TempFolder out;
  const Finished run =
      fuzz_until("3 of 3 errors fired", {"--op", "write_plan_allocate", "--out", out.path()});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.out, HasSubstr("Interrupted after"));
  EXPECT_EQ(read_summary(out.path())["ops"].size(), 1);
}

struct Mutant {
  std::string name;
  std::string op;
  std::string fault;  // A regular expression.
};

class BrokenKernel : public ::testing::TestWithParam<Mutant> {};

TEST_P(BrokenKernel, IsFoundAndItsCaseFailsOnlyThere) {
  const Mutant& mutant = GetParam();
  const TempFolder folder;
  const std::string out = folder / "it's $here";
  const bool hangs = mutant.name == "hang";
  const std::string workers = mutant.op.starts_with("attention") ? "attention-mutants" : "mutants";
  const Words with_fault = with_mutant(mutant.name, workers);
  const Words arguments{"--op",          mutant.op,
                        "--jobs",        "1",
                        "--shrink-time", hangs ? "40" : "300",
                        "--out",         out,
                        "--timeout",     hangs ? "2" : "60",
                        "--first"};
  // An interrupted run still shrinks its findings, but it does not wait for a kernel that hangs.
  const Finished run = hangs ? kvassay(long_fuzz(arguments), with_fault)
                             : fuzz_until("Found in", arguments, with_fault);
  ASSERT_EQ(run.status, 1) << run.out << run.err;

  const json finding = read_summary(out)["finding_list"][0];
  const std::string what = finding["what"];
  const std::string command = finding["replay"];
  EXPECT_THAT(what, ContainsRegex(mutant.fault));
  EXPECT_THAT(run.out, HasSubstr(command));
  const std::string shown = kvassay({"show", out + "/" + std::string(finding["file"])}).out;
  EXPECT_LT(std::ranges::count(shown, '\n'), 40) << "it was not shrunk:\n" << shown;
  const Finished broken = Command({"sh", "-c", command}, with_fault).wait();
  EXPECT_EQ(broken.status, 1) << broken.err;
  EXPECT_THAT(broken.out, HasSubstr(what));
  EXPECT_EQ(Command({"sh", "-c", command}, with_mutant("none", workers)).wait().status, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Mutants, BrokenKernel,
    ::testing::Values(Mutant{"read_overrun", "scatter_req_token_ids", "a read .* flat_in"},
                      Mutant{"write_overrun", "plan", "a write past the end of write_offsets"},
                      Mutant{"missing_block_barrier", "plan", "a race on shared memory"},
                      Mutant{"divergent_barrier", "plan",
                             "not every (thread|lane)|a race on shared"},
                      Mutant{"missing_warp_barrier", "write", "a race on shared memory"},
                      Mutant{"wrong_hash", "write", "wrong values in canary_buf"},
                      Mutant{"early_read", "verify", "violation"},
                      Mutant{"lost_atomic", "write", "a race on slot_run_counter"}),
    [](const auto& info) { return info.param.name; });

INSTANTIATE_TEST_SUITE_P(
    SlowMutants, BrokenKernel,
    ::testing::Values(
        Mutant{"narrow_offset", "verify", "violation"},
        Mutant{"narrow_count", "attention_merge", "crash|SEGV|outside every|a (read|write)"},
        Mutant{"neighbours_keys", "attention_varlen", "a read|wrong values"},
        Mutant{"unused_slot", "attention_paged", "a read|wrong values|status"},
        Mutant{"wrong_scale", "attention_varlen", "wrong values"},
        Mutant{"dropped_key", "attention_varlen", "wrong values|rounding error"},
        Mutant{"short_window", "attention_paged", "wrong values"},
        Mutant{"sink_lost_in_join", "attention_paged", "wrong values"},
        Mutant{"undamped_weights", "attention_varlen", "wrong values"},
        Mutant{"stale_chain", "guard_step", "wrong values in [kv]_tail"},
        Mutant{"same_chains", "guard_step", "a race on|undefined behaviour|wrong values|a read"},
        Mutant{"hang", "verify", "a hang"}),
    [](const auto& info) { return info.param.name; });

TEST(Fuzz, GoesOnAfterACrashAndLeavesEarlierFindingsAlone) {
  const TempFolder out;
  const std::string earlier =
      out.write("findings/plan-a-write-past-the-end-of-write_offsets.json", "mine");
  const Finished run =
      kvassay({"fuzz", "--backend", "emulator", "--time", "8", "--op", "plan", "--out", out.path()},
              with_mutant("write_overrun"));
  EXPECT_EQ(run.status, 1);
  EXPECT_GT(read_summary(out.path())["finding_list"][0]["hits"], 2);
  EXPECT_EQ(read_summary(out.path())["findings"], 1);
  EXPECT_EQ(support::read_file(earlier), "mine");
}

TEST(Fuzz, AnEasyFaultInOneOpDoesNotStarveTheOthers) {
  const TempFolder out;
  kvassay({"fuzz", "--backend", "emulator", "--time", "8", "--jobs", "1", "--op",
           "scatter_req_token_ids,topk_capture", "--out", out.path()},
          with_mutant("read_overrun"));
  const json summary = read_summary(out.path());
  ASSERT_GT(summary["findings"], 0);
  EXPECT_GT(summary["ops"]["topk_capture"]["valid"],
            summary["ops"]["scatter_req_token_ids"]["valid"]);
}

TEST(Fuzz, ACrashInReplayNamesTheTensorAndTheLineAndEndsOnlyItsWorker) {
  const TempFolder folder;
  folder.write("a.json", kScatterCase);
  folder.write("b.json", kvassay({"errors", "--example", "plan.prefix_lens.dtype"}).out);
  const Finished run = kvassay({"replay", "--backend", "emulator", "--jobs", "1", folder.path()},
                               with_mutant("read_overrun"));
  EXPECT_THAT(run.out, HasSubstr("a read past the end of flat_in"));
  EXPECT_THAT(run.out, ContainsRegex("scatter_req_token_ids.cu:[0-9]+"));
  EXPECT_EQ(run.last_line(), "1 passed, 1 failed, 0 skipped");
}

}  // namespace
}  // namespace kvassay::testing
