// How the guard tells what it has noticed.
#include <set>

#include "core/arithmetic.h"
#include "core/ops/batch_limits.h"
#include "guard/report.h"
#include "harness/generation/draw.h"
#include "tests/device/guarded_pool.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;

class GuardReports : public GuardedPool {
 protected:
  // As an engine that waits for its tokens.
  void serve(Guard& guard, const GuardBatch& batch, int steps) const {
    for (; steps > 0; --steps) {
      step(guard, batch);
      wait();
      guard.poll(stream);
    }
  }

  int64_t reports() const {
    return std::ranges::count_if(
        warnings, [](const std::string& text) { return text.starts_with("kv_canary violation:"); });
  }
};

TEST(GuardReport, BeginsWithSglangsSevenLines) {
  EXPECT_EQ(
      guard::report_of({8, 17, 42, 111, 5, -2, 0x22, 0x27, 3, 90, 41, 1, 0xAB}, {7, true, 92}),
      "kv_canary violation: launch_tag=TAIL_K_SWA "
      "fail_reason=verify_chain_hash+verify_position+verify_real_kv_hash+verify_token slot_idx=17 "
      "position=42 stored_token=111 expected_token=5 stored_chain_hash=0xfffffffffffffffe "
      "expected_aux=0x0000000000000022\n"
      "KV cache canary violation detected (kernel_kind=TAIL_K_SWA, slot_idx=17, position=42)\n"
      "canary_kind:       per_forward_tail_k_swa\n"
      "  fail_reasons: verify_chain_hash verify_position verify_real_kv_hash verify_token\n"
      "  stored:   token_id=111   position=42 prev_hash=0xfffffffffffffffe\n"
      "  expected: token_id=5 prev_hash=0x0000000000000022\n"
      "  total_violations=7 ring_overflow=True step_when_pumped=92\n"
      "  request: req_pool_idx=3 step=90\n"
      "  expected_position=41 stored_kv_hash=0x0000000000000001 actual_kv_hash=0x00000000000000ab");
  EXPECT_THAT(guard::report_of({1, 17, 42, 999, 888, 1, 43, kReasonWriteToken, 1, 0, 43, 0, 0}, {}),
              HasSubstr("  actual:   token_id=999   position=42 prev_hash=0x0000000000000001\n  "
                        "expected: token_id=888   position=43\n"));
  EXPECT_THAT(guard::report_of({5, -9, 2, -1, -1, 0, 0, kReasonBadIndex, -1, 0, 2, 0, 0}, {}),
              AllOf(HasSubstr("canary_kind:       sweep_v_full\n"), HasSubstr("req_pool_idx=none"),
                    HasSubstr("out of range: -9")));
  EXPECT_THAT(guard::report_of({.launch_tag = 12}, {}),
              HasSubstr("launch_tag=unknown(12) fail_reason=none "));
}

TEST_F(GuardReports, AViolationSurfacesOneStepLateOrOnRequestAtOnce) {
  const GuardBatch unstamped = extend(1, 1, 0);
  Guard late(config);
  serve(late, unstamped, 1);
  EXPECT_THAT([&] { serve(late, extend(2, 0, 1), 1); },
              ThrowsMessage<GuardAlarm>(HasSubstr("step_when_pumped=2")));
  EXPECT_THAT(verdict(late), IsEmpty());
  step(late, unstamped);
  EXPECT_THAT(verdict(late), SizeIs(2));

  config.same_step_verdict = true;
  Guard prompt(config);
  step(prompt, unstamped);
  EXPECT_THROW(prompt.poll(stream), GuardAlarm);
}

TEST_F(GuardReports, NeitherAStepNorAPollWaitsForTheDevice) {
  if (!is_emulated()) GTEST_SKIP() << "only the emulator holds work back until it is waited for";
  Guard guard(config);
  const GuardBatch unstamped = extend(1, 1, 1);
  for (int i = 0; i < 250; ++i) {
    step(guard, unstamped);
    guard.poll(stream);
  }
  EXPECT_EQ(guard.canary_buffers(0)[0].as<int64_t>()[4 * (kContext + 1)], 0);
  EXPECT_THAT(verdict(guard), Not(IsEmpty()));
  EXPECT_EQ(guard.stats().violations, 500);
}

TEST_F(GuardReports, LogModeFoldsRepeatsAndNeverFallsSilent) {
  config.mode = GuardMode::kLog;
  config.ring_capacity = 8;
  Guard guard(config);
  serve(guard, extend(1, 1, 0), 210);
  EXPECT_EQ(reports(), 2);
  EXPECT_THAT(warnings, Contains(HasSubstr("200 more violations repeated an earlier report")));
  serve(guard, extend(2, 1, 0), 2);
  EXPECT_EQ(reports(), 4);

  guard.flush(stream);
  step(guard, extend(3, 10, 0));
  guard.flush(stream);
  EXPECT_THAT(warnings, Contains(HasSubstr("ring_overflow=True")).Times(8));
  EXPECT_THAT(warnings.back(), HasSubstr("12 were dropped"));
  const GuardStats stats = guard.stats();
  EXPECT_EQ(stats.violations, 2 * 212 + 20);
  EXPECT_EQ(stats.violations, reports() + stats.repeats + stats.dropped);
}

TEST_F(GuardReports, OldDamageThatOutgrowsTheRingCrowdsOutNoNew) {
  config.mode = GuardMode::kLog;
  config.ring_capacity = 8;
  config.health_period = 0;
  Guard guard(config);
  const GuardBatch both{list({1, 2}), list({}), list({}), list({}), list({40, 3}), list({0, 0})};
  step(guard, extend(2, 0, 3));
  serve(guard, both, 15);
  EXPECT_EQ(reports(), 80);
  poke<int32_t>(config.req_to_token, 2 * kContext + 2, 0);
  serve(guard, both, 2);
  EXPECT_EQ(reports(), 82);

  guard.poll(stream, 10'000);
  serve(guard, both, 15);
  EXPECT_EQ(reports(), 2 * 82);
}

// Raise mode, with room for everything, says what log mode has to tell.
TEST_F(GuardReports, LogModeTellsEachFaultOfRandomDamageOnce) {
  constexpr int64_t kLength = 40;
  const GuardBatch reread{list({1, 2, 3}), list({}), list({}), list({}), list(Integers(3, kLength)),
                          list({0, 0, 0})};
  const auto first_line = [](const std::string& text) { return text.substr(0, text.find('\n')); };
  config.real_kv_hash_mode = RealKvHashMode::kPartial;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    harness::Draw draw(seed, harness::Scale::kSmall);
    const auto any_slot = [&] { return draw.between(1, 3) * kContext + draw.below(kLength); };
    GuardConfig logging = config;
    logging.mode = GuardMode::kLog;
    logging.ring_capacity = draw.pick({1, 5, 33});
    Guard logger(logging);
    Guard raiser(config);
    for (const int64_t row : {1, 2, 3}) {
      for (Guard* guard : {&logger, &raiser}) step(*guard, extend(row, 0, kLength));
    }

    warnings.clear();
    std::set<std::string> due;
    for (int round = 0; round < 3; ++round) {
      const int64_t entry = any_slot();
      const auto slot = static_cast<int32_t>(any_slot());
      poke(config.req_to_token, entry, slot);
      poke(group().k_layers[draw.below(kLayers)].tensor, any_slot() * kSlotBytes / 8,
           draw.between(0, kInt32Max));
      step(raiser, reread);
      const std::vector<GuardViolation> found = verdict(raiser);
      for (const GuardViolation& row : found) due.insert(first_line(guard::report_of(row, {})));
      const int64_t before = logger.stats().violations;
      const int64_t steps = 2 + std::ssize(found) / logging.ring_capacity;
      for (int64_t i = 0; i < steps; ++i) {
        step(logger, reread);
        logger.flush(stream);
      }
      EXPECT_EQ(logger.stats().violations - before, steps * std::ssize(found));
      poke(config.req_to_token, entry, static_cast<int32_t>(entry));
    }
    std::vector<std::string> told;
    for (const std::string& text : warnings) {
      if (text.starts_with("kv_canary violation:")) told.push_back(first_line(text));
    }
    EXPECT_THAT(told, AllOf(Not(IsEmpty()), UnorderedElementsAreArray(due))) << "seed " << seed;
  }
}

TEST_F(GuardReports, TheSameWrongEntryIsReportedForEachRequest) {
  config.mode = GuardMode::kLog;
  Guard guard(config);
  for (const int64_t row : {1, 2}) {
    poke<int32_t>(config.req_to_token, row * kContext, 0);
    serve(guard, extend(row, 1, 0), 2);
  }
  EXPECT_EQ(reports(), 4);
}

// Several warps then meet the same damage in one launch.
TEST_F(GuardReports, DamageInASharedPrefixIsLoggedOnce) {
  config.mode = GuardMode::kLog;
  for (const int64_t ring_capacity : {1, 1024}) {
    config.ring_capacity = ring_capacity;
    for (int64_t cell = 2 * kContext; cell < kSlots; ++cell)
      poke(config.req_to_token, cell, static_cast<int32_t>(kContext + cell % kContext));
    Guard guard(config);
    warnings.clear();
    const GuardBatch all{
        list({1, 2, 3, 4}),  list({}), list({}), list({}), list(Integers(4, kContext)),
        list(Integers(4, 0))};
    step(guard, extend(1, 0, kContext));
    for (const Tensor& buffer : guard.canary_buffers(0))
      poke<int64_t>(buffer, 4 * (2 * kContext - 1) + 1, -7);  // The last slot's position.
    for (int i = 0; i < 3; ++i) {
      step(guard, all);
      guard.flush(stream);
    }
    EXPECT_EQ(reports(), 2) << "one by the head and one by the tail";
    EXPECT_EQ(guard.stats().violations, 3 * 4 * 2);
  }
}

TEST_F(GuardReports, CallsThatKeepFailingAreSummedUpByTheHundred) {
  config.mode = GuardMode::kLog;
  Guard guard(config);
  for (int i = 0; i < 201; ++i) guard.sweep({}, stream);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("slots must"), HasSubstr(" 100 more calls failed"),
                                    HasSubstr(" 100 more calls failed")));
}

TEST_F(GuardReports, LogModeNeverThrows) {
  config.mode = GuardMode::kLog;
  Guard guard(config);
  const GuardBatch too_long = extend(0, 0, kSlots + 1);
  for (int i = 0; i < 3; ++i) step(guard, too_long);
  guard.after_forward(stream);
  guard.sweep({}, stream);
  guard.record_tokens({}, stream);
  guard.poll(stream, -1);
  guard.poll(stream, 100);
  guard.flush(stream);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("write_entry_capacity"), HasSubstr("phase mismatch"),
                                    HasSubstr("slots must"), HasSubstr("req_pool_indices must"),
                                    HasSubstr("steps must"), HasSubstr("is not executing"),
                                    HasSubstr("2 more calls failed")));
  EXPECT_EQ(guard.stats().failed_calls, 7);

  config.log = [](GuardLogLevel, std::string_view) { throw std::runtime_error("the log is full"); };
  Guard unheard(config);
  step(unheard, extend(1, 1, 0));
  internal::CaptureStderr();
  unheard.flush(stream);
  EXPECT_THAT(internal::GetCapturedStderr(), HasSubstr("kv_canary violation:"));
}

TEST_F(GuardReports, WhatNobodyHasReadIsLoggedAtTheEnd) {
  {
    Guard guard(config);
    step(guard, extend(1, 1, 0));
  }
  EXPECT_EQ(reports(), 1);
}

TEST_F(GuardReports, HealthGoesByTheLaunchesThatWereDue) {
  config.health_period = config.stats_period = 10;
  Guard guard(config);
  const GuardBatch batch = extend(1, 0, 1);
  guard.sweep({list({}), list({}), list({})}, stream);
  serve(guard, batch, 30);
  for (int idle = 0; idle < 30; ++idle) guard.poll(stream, 0);
  guard.flush(stream);
  EXPECT_THAT(notes, Contains("[canary] step=30 protected_tokens=60 sweep_passes=1 violations=0 "
                              "launch_tags_active=3/12"));

  guard.poll(stream, 10);  // As after the replays of a graph that lacks the guard.
  EXPECT_THAT([&] { guard.flush(stream); },
              ThrowsMessage<GuardAlarm>(StrEq(
                  "kv-canary: kernel_run_counter did not increase since previous check for "
                  "tags=[HEAD_K_FULL, TAIL_K_FULL] at step=40; canary path is not executing")));

  step(guard, batch);
  guard.poll(stream, 10);
  EXPECT_THAT([&] { guard.flush(stream); },
              ThrowsMessage<GuardAlarm>(HasSubstr("is 9 short of the steps")));
  step(guard, batch);  // An engine may run one step ahead of its polls.
  serve(guard, batch, 19);
  guard.poll(stream);
  guard.flush(stream);
}

TEST_F(GuardReports, AnEngineMayRunAheadOfItsPollsHoweverOftenHealthIsChecked) {
  config.health_period = 1;
  Guard guard(config);
  const GuardBatch batch = extend(1, 0, 1);
  for (int ahead = 0; ahead < 16; ++ahead) step(guard, batch);
  const auto catch_up = [&](int steps) {
    for (; steps > 0; --steps) {
      guard.poll(stream);
      guard.flush(stream);
    }
  };
  catch_up(16);
  EXPECT_THAT([&] { catch_up(1); }, ThrowsMessage<GuardAlarm>(HasSubstr("is not executing")));
}

TEST_F(GuardReports, AWarmUpDoesNotMakeUpForLaterUnguardedSteps) {
  config.health_period = 20;
  Guard guard(config);
  const GuardBatch padding{list({0}), list({0}), list({0}), list({0})};
  for (int warm_up = 0; warm_up < 40; ++warm_up) step(guard, padding);
  serve(guard, padding, 20);
  guard.flush(stream);
  step(guard, padding);
  guard.poll(stream, 20);
  EXPECT_THAT([&] { guard.flush(stream); }, ThrowsMessage<GuardAlarm>(HasSubstr("is 3 short")));
}

}  // namespace
}  // namespace kvassay::testing
