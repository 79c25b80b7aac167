// Large calls: that they are valid and reach what they are for, and how they share the time.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "fuzz/time_shares.h"
#include "harness/files/case_file.h"
#include "harness/judging/run_case.h"
#include "harness/judging/screening.h"

namespace kvassay::harness {
namespace {

using Kind = LargeCallPlan::Kind;

class LargeCalls : public ::testing::TestWithParam<const char*> {
 protected:
  std::vector<Case> calls(const LargeCallPlan& plan, uint8_t count) const {
    std::vector<Case> made;
    for (uint8_t seed = 0; seed < count; ++seed) {
      if (auto call = generator_.make({.input = {seed}, .large = plan})) made.push_back(*call);
    }
    return made;
  }

  static void expect_valid(const Case& call) {
    const Screening screening = screen(call);
    EXPECT_FALSE(screening.refusal) << screening.refusal->what() << ": " << outline_text(call);
    EXPECT_FALSE(screening.has_bad_data) << outline_text(call);
  }

  const Op* op_ = &require_op(GetParam());
  CaseGenerator generator_{{&op_, 1}, FuzzProfile::of("emulator")};
};

TEST_P(LargeCalls, OfAModelsSizesAreValid) {
  const std::vector<Case> made = calls({Kind::kModel, 0, 1}, 30);
  EXPECT_THAT(made, ::testing::SizeIs(30));
  std::ranges::for_each(made, expect_valid);
}

TEST_P(LargeCalls, TakeTheNumberOfTokensPastEachCapacity) {
  for (const auto& [rung, capacity] : {std::pair{0, 1024}, {2, 16384}}) {
    std::map<std::string_view, int64_t> largest;
    for (int lane = 0; lane < op_->lanes(Kind::kCapacity); ++lane) {
      for (const Case& call : calls({Kind::kCapacity, lane, rung}, 3)) {
        expect_valid(call);
        for (const auto& [name, value] : sizes_of(*op_, call))
          largest[name] = std::max(largest[name], value);
      }
    }
    EXPECT_GT(std::max(largest["tokens"], largest["queries"]) +
                  (op_->name() == "topk_get" ? largest["seqlen"] : 0),
              capacity);
  }
}

TEST_P(LargeCalls, WithAFarLeadSurviveTheirFileAndShowTheKernelOver2To31Elements) {
  for (int lane = 0; lane < op_->lanes(Kind::kFar); ++lane) {
    for (const Case& call : calls({Kind::kFar, lane, 0}, 10)) {
      EXPECT_EQ(read_case(write_case(call)).conditions, call.conditions);
      const Layout layout(*op_, call, Packing::kGuarded);
      int64_t most = 0;
      for (const auto& [name, placement] : layout.placements())
        most = std::max(most, Binding(layout).tensor_for_kernel(placement).element_count());
      EXPECT_GT(most, int64_t{1} << 31) << outline_text(call);
    }
  }
}

TEST_P(LargeCalls, ARepeatKeepsTheShapesAndChangesSomething) {
  int changed = 0;
  for (const Case& call : calls({Kind::kModel, 0, 0}, 20)) {
    const Case again = repeat_of(call, nullptr, 1).value();
    for (const auto& [name, value] : call.args) {
      if (const auto* tensor = std::get_if<TensorData>(&value))
        EXPECT_EQ(again.tensor(name).shape, tensor->shape);
    }
    changed += write_case(again) != write_case(call) ? 1 : 0;
  }
  EXPECT_GT(changed, 15);
}

TEST_P(LargeCalls, ARepeatAsksForTheSameResults) {
  uint64_t seed = 0;
  for (const Case& call : calls({Kind::kModel, 0, 0}, 200)) {
    const Case again = repeat_of(call, nullptr, ++seed).value();
    EXPECT_EQ(op_->results(again).size(), op_->results(call).size());
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, LargeCalls,
                         ::testing::Values("scatter_req_token_ids", "topk_capture", "topk_commit",
                                           "topk_get", "attention_varlen", "attention_paged",
                                           "attention_merge"),
                         [](const auto& info) { return std::string(info.param); });

TEST(ModelCalls, HaveLongPrefillsUnderAShortWindow) {
  const Op* op = &require_op("attention_paged");
  const CaseGenerator generator({&op, 1}, FuzzProfile::of("emulator"));
  ASSERT_EQ(generator.lanes(*op, Kind::kModel), 2);
  int found = 0;
  for (uint8_t seed = 0; seed < 60; ++seed) {
    const Case call = generator.make({.input = {seed}, .large = {{Kind::kModel, 1, 4}}}).value();
    const Integers keys = call.tensor("cache_seqlens").integers();
    const int64_t window = call.has("window_left") ? call.integer("window_left") : -1;
    if (keys.size() == 1 && window >= 0 &&
        std::min(call.tensor("q").length(), keys[0] - window) > 512)
      ++found;
  }
  EXPECT_GE(found, 3);
}

TEST(ModelCalls, HaveTheHeadsOfOneModelTogether) {
  const Op* op = &require_op("attention_paged");
  const CaseGenerator generator({&op, 1}, FuzzProfile::of("emulator"));
  const auto has_heads_of_qwen = [&](int seed) {
    const std::optional<Case> call = generator.make(
        {.input = {static_cast<uint8_t>(seed)}, .large = LargeCallPlan{Kind::kModel, 0, 1}});
    return call && call->tensor("q").shape[1] == 28 && call->tensor("q").shape[2] == 128 &&
           call->tensor("k_cache").shape[2] == 4;
  };
  EXPECT_TRUE(std::ranges::any_of(std::views::iota(0, 256), has_heads_of_qwen));
}

// Plays a minute of fuzzing in which a small call takes 1 ms. Gives the seconds of each large plan.
std::map<std::pair<Kind, int>, double> play_a_minute(const auto& seconds_of) {
  const Op* op = &require_op("attention_merge");
  const CaseGenerator generator({&op, 1}, FuzzProfile::of("emulator"));
  const auto shares = std::make_unique<fuzz::TimeShares>();
  std::map<std::pair<Kind, int>, double> spent;
  double clock = 0;
  while (clock < 60) {
    clock += 0.001;
    shares->charge(std::nullopt, 0.001);
    const std::optional<LargeCallPlan> plan = shares->due(*op, generator);
    if (!plan) continue;
    shares->charge(plan, seconds_of(*plan));
    spent[{plan->kind, plan->rung}] += seconds_of(*plan);
    clock += seconds_of(*plan);
  }
  return spent;
}

TEST(TimeShares, AQuickKernelClimbsEveryRungWithinItsShare) {
  auto spent = play_a_minute([](const LargeCallPlan& plan) { return 1e-4 * (1 << 2 * plan.rung); });
  double on_capacities = 0;
  for (int rung = 0; rung < LargeCallPlan::kRungs; ++rung) {
    EXPECT_GT((spent[{Kind::kCapacity, rung}]), 0.3) << rung;
    on_capacities += spent[{Kind::kCapacity, rung}];
  }
  EXPECT_NEAR(on_capacities, 0.08 * 60, 0.3);
}

TEST(TimeShares, AKernelThatCostsTheSquareIsNotGivenWhatItCannotAfford) {
  auto spent =
      play_a_minute([](const LargeCallPlan& plan) { return 0.005 * (1 << 4 * plan.rung); });
  EXPECT_GT((spent[{Kind::kCapacity, 2}]), 0);
  EXPECT_EQ((spent[{Kind::kCapacity, 3}]), 0);
}

}  // namespace
}  // namespace kvassay::harness
