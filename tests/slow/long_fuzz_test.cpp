#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/text_file.h"
#include "tests/support/command.h"
#include "tests/support/gpu.h"

namespace kvassay::testing {
namespace {

void expect_clean_run(const std::string& backend) {
  const TempFolder out;
  const Finished run =
      kvassay({"fuzz", "--backend", backend, "--time", "120", "--out", out.path()});
  ASSERT_EQ(run.status, 0) << run.out << run.err;
  const auto summary = nlohmann::json::parse(support::read_file(out / "summary.json"));
  EXPECT_EQ(summary["rules_fired"], summary["rules_total"]);
  EXPECT_GT(2 * int64_t{summary["valid"]}, summary["execs"]);
  for (const auto& [op, counts] : summary["ops"].items()) {
    for (const auto& [variant, launches] : counts["launches"].items()) {
      EXPECT_GT(launches, 0) << op << " " << variant;
    }
  }
}

TEST(LongFuzz, FiresEveryRuleAndFindsNothingOnTheEmulator) { expect_clean_run("emulator"); }

TEST(LongFuzz, FiresEveryRuleAndFindsNothingOnAGpu) {
  if (const auto reason = reason_to_skip_gpu_test()) GTEST_SKIP() << *reason;
  expect_clean_run("cuda");
}

}  // namespace
}  // namespace kvassay::testing
