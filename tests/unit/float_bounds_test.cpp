#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "core/real.h"
#include "harness/files/case_file.h"
#include "harness/generation/reals.h"
#include "harness/judging/memory_comparison.h"
#include "support/text_file.h"
#include "tests/support/attention.h"
#include "tests/support/files.h"

namespace kvassay::harness {
namespace {

using reference::Estimate;
using testing::attention_case;
using testing::Evaluation;

Evaluation on_reference(const Case& call) {
  return testing::evaluate(call, *make_reference_backend());
}

// Whether the exact result of `made` is an allowed one of `asked`.
bool passes(const Case& asked, const Case& made, const std::string& tensor) {
  return !compare_floats(tensor, {}, on_reference(asked).outcome.estimates.at(tensor),
                         on_reference(made).outputs.at(tensor));
}

class FloatBound : public ::testing::TestWithParam<DType> {
 protected:
  static Case make_case(uint64_t seed) {
    Draw draw(seed << 20, Scale::kSmall);
    return attention_case({GetParam(), {32}, {256}}, draw);
  }
};

// Each by `out` alone, since a call need not ask for the lse, and by `lse` alone.
TEST_P(FloatBound, FailsAKernelThatDropsTheLastOf256Keys) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Case call = make_case(seed);
    for (const char* tensor : {"out", "lse"}) {
      EXPECT_TRUE(passes(call, call, tensor));
      EXPECT_FALSE(passes(call, testing::with_keys(call, {0}, {255}), tensor)) << tensor << seed;
    }
  }
}

TEST_P(FloatBound, FailsAKernelWhoseScaleIsOnePercentOff) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Case call = make_case(seed);
    for (const double factor : {1.01, 0.99}) {
      Case wrong = call;
      wrong.set("softmax_scale", factor / 8);
      for (const char* tensor : {"out", "lse"})
        EXPECT_FALSE(passes(call, wrong, tensor)) << tensor << seed;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Dtypes, FloatBound,
                         ::testing::Values(DType::kBfloat16, DType::kFloat16, DType::kFloat32),
                         [](const auto& info) { return std::string(dtype_name(info.param)); });

// One query of 1, over keys of one dimension.
Estimate estimate_of(const std::vector<double>& keys, const std::vector<double>& values) {
  Draw draw(0, Scale::kTiny);
  Case call = attention_case({DType::kFloat32, {1}, {std::ssize(keys)}, 1, 1, 1}, draw);
  call.set("q", TensorData::filled(DType::kFloat32, {1, 1, 1}, 1));
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    store_real(DType::kFloat32, call.tensor("k").at(i), keys[i]);
    store_real(DType::kFloat32, call.tensor("v").at(i), values[i]);
  }
  return on_reference(call).outcome.estimates.at("out").at(0);
}

TEST(FloatBounds, HugeScoresThatTieAllowAnyAverageButNothingElse) {
  const Estimate estimate = estimate_of({1e11, 1e11}, {2, 4});
  for (const double value : {2.0, 3.0, 4.0}) EXPECT_TRUE(estimate.allows(value));
  for (const double value : {1.99, 4.01, 0.0, double{NAN}, double{INFINITY}})
    EXPECT_FALSE(estimate.allows(value));
}

TEST(FloatBounds, AHugeScoreThatStandsAloneStillPinsTheResult) {
  EXPECT_FALSE(estimate_of({1e11, 5e10}, {2, 4}).allows(2.001));
}

TEST(FloatBounds, TheEmptyStateIsExactAndAnOverflowIsOpen) {
  EXPECT_TRUE(estimate_of({}, {}).allows(0));
  EXPECT_FALSE(estimate_of({}, {}).allows(1e-30));
  EXPECT_TRUE(estimate_of({FLT_MAX}, {1}).is_unspecified());
}

TEST(FloatBounds, AResultMustBeNonFiniteJustWhereItsExactValueIs) {
  constexpr double kInfinity = Estimate::kInfinity;
  for (const Estimate& estimate :
       {estimate_of({0, 1}, {kInfinity, 1}), estimate_of({-1e30, 1}, {NAN, 1}),
        estimate_of({kInfinity, 1}, {1, 1}), estimate_of({NAN, 1}, {1, 1}),
        estimate_of({-kInfinity}, {1})}) {
    EXPECT_FALSE(estimate.allows(FLT_MAX));
    EXPECT_TRUE(estimate.allows(NAN));
  }
  EXPECT_TRUE(estimate_of({-kInfinity, 1}, {1, 1}).allows(1));
  EXPECT_TRUE(estimate_of({FLT_MAX}, {1}).allows(1));
}

TEST(FloatBounds, AMergeIsNoLessExactForLargeLses) {
  Case call{.op = "attention_merge"};
  for (const auto& [side, value] : {std::pair<std::string, int>{"_a", 1}, {"_b", 2}}) {
    call.set("out" + side, TensorData::filled(DType::kFloat32, {1, 1, 1}, value));
    call.set("lse" + side, TensorData::filled(DType::kFloat32, {1, 1}, int64_t{1} << 36));
  }
  const Estimate estimate = on_reference(call).outcome.estimates.at("out").at(0);
  EXPECT_TRUE(estimate.allows(1.5));
  EXPECT_FALSE(estimate.allows(1.5001));
}

// A replay allows the whole bound, which is too loose to pin the reference itself.
TEST(FloatBounds, TheReferenceAgreesWithPyTorchToEightDigits) {
  int compared = 0;
  for (const char* op : {"attention_varlen", "attention_merge"}) {
    for (const auto& entry :
         std::filesystem::directory_iterator(testing::source_dir() / "corpus" / op)) {
      const Case call = read_case(support::read_file(entry.path()));
      if (!call.expect || call.note.find("PyTorch") == std::string::npos) continue;
      auto estimates = on_reference(call).outcome.estimates;
      for (const auto& [name, wanted] : call.expect->tensors) {
        for (Estimate& estimate : estimates.at(name))
          estimate = {estimate.exact, 1e-8 * std::abs(estimate.exact) + 1e-13};
        EXPECT_FALSE(compare_floats(name, {}, estimates.at(name), wanted)) << entry.path() << name;
        ++compared;
      }
    }
  }
  EXPECT_GT(compared, 30);
}

}  // namespace
}  // namespace kvassay::harness
