#include <gmock/gmock.h>

#include "property_tests/simulator/scenario.h"
#include "tests/support/command.h"

namespace kvassay::testing {
namespace {

class EachFault : public ::testing::TestWithParam<std::string_view> {};

TEST_P(EachFault, IsReportedWithItsReasonOnAHundredSeeds) {
  const Finished run =
      kvassay({"simulate", "--fault", std::string(GetParam()), "--runs", "100", "--seed", "1"});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, ::testing::HasSubstr("with the right reason in 100 of 100 runs"));
}

INSTANTIATE_TEST_SUITE_P(Simulation, EachFault,
                         ::testing::ValuesIn(simulation::kFaultNames.begin() + 1,
                                             simulation::kFaultNames.end()),
                         [](const auto& info) { return std::string(info.param); });

TEST(Simulation, CleanEnginesRaiseNoAlarm) {
  const Finished run = kvassay({"simulate", "--runs", "50", "--steps", "400", "--seed", "1"});
  EXPECT_EQ(run.status, 0) << run.out;
}

}  // namespace
}  // namespace kvassay::testing
