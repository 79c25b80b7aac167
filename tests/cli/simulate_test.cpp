#include <gmock/gmock.h>

#include "tests/support/command.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;

Finished simulate(Words words, const Words& environment = {}) {
  words.insert(words.begin(), {"simulate", "--backend", "emulator"});
  return kvassay(words, environment);
}

TEST(Simulate, EachFaultEndsWithTheGuardsReport) {
  for (const auto& [fault, reason] : std::vector<std::pair<std::string, std::string>>{
           {"req_to_token", "HEAD_K_FULL fail_reason=verify_chain_hash"},
           {"real_kv_used", "TAIL_._[A-Z]* fail_reason=verify_real_kv_hash "},
           {"real_kv_unused_cache", "SWEEP_._[A-Z]* fail_reason=verify_real_kv_hash "},
           {"real_kv_post_forward", "TAIL_._[A-Z]* fail_reason=verify_real_kv_hash "},
           {"next_token_swap", "HEAD_K_FULL fail_reason=write_token "},
           {"draft_position", "HEAD_K_FULL fail_reason=verify_position "},
           {"chunk_token", "HEAD_K_FULL fail_reason=verify_token "},
           {"use_after_free", "[A-Z_]* fail_reason=verify_(chain_hash|position)"},
           {"double_alloc", "[A-Z_]* fail_reason=verify_(chain_hash|position)"}}) {
    const Finished run = simulate({"--fault", fault, "--seed", "7"});
    EXPECT_EQ(run.status, 1) << run.out << run.err;
    EXPECT_THAT(run.out, ContainsRegex("\nkv_canary violation: launch_tag=" + reason));
    EXPECT_THAT(run.last_line(), StartsWith("The guard reported " + fault));
    EXPECT_THAT(run.err, ::testing::Not(::testing::HasSubstr("Not tested")));
  }
}

TEST(Simulate, AByteIsFlippedWhereItIsAskedFor) {
  const Finished run = simulate({"--fault", "real_kv_used", "--group", "swa", "--half", "v",
                                 "--layer", "9", "--byte", "300", "--steps", "20", "--seed", "1"});
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.out,
              AllOf(HasSubstr("byte 300 of layer 9's V"), HasSubstr("launch_tag=TAIL_V_SWA")));
}

TEST(SlowSimulate, ACleanRunDoesAllThatAnEngineDoesAndRepeats) {
  const Words words{"--steps", "300", "--seed", "25"};
  const Finished run = simulate(words);
  EXPECT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_THAT(run.out, AllOf(HasSubstr("No alarm in 300 steps"), Not(HasSubstr(" 0 "))));
  EXPECT_EQ(simulate(words).out, run.out);
}

TEST(Simulate, AFaultThatNeverStruckIsNoPass) {
  const Finished run = simulate({"--fault", "real_kv_used", "--steps", "1"});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.out, HasSubstr("Raise --steps"));
}

TEST(Simulate, ShowsUpAGuardThatMissesAFault) {
  const Finished run =
      simulate({"--fault", "real_kv_used", "--seed", "1"}, with_mutant("idle_tail"));
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.last_line(), StartsWith("MISSED"));
  const Words many{"--fault", "real_kv_used", "--seed", "1", "--runs", "3"};
  EXPECT_EQ(simulate(many, with_mutant("idle_tail")).status, 1);
  EXPECT_EQ(simulate(many).status, 0);
  EXPECT_EQ(simulate({"--fault", "real_kv_used", "--seed", "1", "--runs", "1"}).status, 0);
}

TEST(Simulate, FuzzingFindsAFalseAlarmAndReplaysIt) {
  const Words mutant = with_mutant("short_chain");
  const Finished found = simulate({"--fuzz", "300", "--seed", "1"}, mutant);
  ASSERT_EQ(found.status, 1) << found.out << found.err;
  const std::string line = found.last_line();
  const Words replay{"--schedule", line.substr(line.rfind(' ') + 1)};
  EXPECT_THAT(simulate(replay, mutant).last_line(), StartsWith("FALSE ALARM"));
  EXPECT_THAT(simulate(replay).last_line(),
              AnyOf(StartsWith("No alarm"), StartsWith("The guard reported")));
}

TEST(Simulate, FuzzingPassesOnlyAfterAHundredSchedules) {
  const Finished sound = simulate({"--fuzz", "2"});
  const std::string opening = "No false alarm, wrong reason or miss in ";
  ASSERT_THAT(sound.out, StartsWith(opening)) << sound.err;
  const int schedules = std::stoi(sound.out.substr(opening.size()));
  EXPECT_EQ(sound.status, schedules >= 100 ? 0 : 2) << sound.out << sound.err;
  EXPECT_THAT(sound.err, MatchesRegex("Simulating on [^\n]*\n(Not tested: [^\n]*\n)?"));
}

}  // namespace
}  // namespace kvassay::testing
