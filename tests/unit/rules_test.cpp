#include <gmock/gmock.h>

#include <set>

#include "harness/cases/case_file.h"
#include "harness/generation/breakers.h"
#include "harness/judging/run_case.h"

namespace kvassay::harness {
namespace {

class EachOp : public ::testing::TestWithParam<const Op*> {};

TEST_P(EachOp, HasOneBreakerForEachRule) {
  std::multiset<std::string> rules;
  std::multiset<std::string> broken;
  for (const Rule& rule : GetParam()->rules()) rules.insert(rule.id);
  for (const Breaker& breaker : GetParam()->breakers()) broken.insert(breaker.rule);
  EXPECT_THAT(broken, ::testing::ContainerEq(rules));
}

TEST_P(EachOp, RaisesTheErrorThatEachBreakerStates) {
  const auto backend = make_reference_backend();
  for (const Breaker& breaker : GetParam()->breakers()) {
    for (uint64_t seed = 0; seed < 25; ++seed) {
      Draw draw(seed << 20, Scale::kSmall);
      const Case call = generate_refused(*GetParam(), breaker, draw);
      const Verdict verdict = run_case(call, *backend);
      ASSERT_EQ(verdict.status, Verdict::Status::kPassed)
          << verdict.fault.details << show_case(call);
      ASSERT_EQ(verdict.rule, breaker.rule);
    }
  }
}

TEST_P(EachOp, GeneratesOnlyValidCalls) {
  const auto backend = make_reference_backend();
  for (uint64_t seed = 0; seed < 1200; ++seed) {
    Draw draw(seed << 20, static_cast<Scale>(seed % 4));
    Case call = GetParam()->generate(draw);
    if (seed % 5 == 0 && draw.scale() <= Scale::kSmall)
      GetParam()->spread(call, int64_t{1} << 38, draw);
    const Verdict verdict = run_case(call, *backend);
    ASSERT_EQ(verdict.status, Verdict::Status::kPassed) << verdict.fault.what << show_case(call);
    ASSERT_EQ(verdict.kind, CallKind::kValid) << show_case(call);
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, EachOp, ::testing::ValuesIn(all_ops().begin(), all_ops().end()),
                         [](const auto& info) { return std::string(info.param->name()); });

}  // namespace
}  // namespace kvassay::harness
