#include <gmock/gmock.h>

#include "tests/support/command.h"

namespace kvassay::testing {
namespace {

using ::testing::HasSubstr;

TEST(Sanitizer, NeedsTheCudaBackend) {
  const Finished run = kvassay({"replay", "--backend", "emulator", "--sanitizer", "memcheck"});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, HasSubstr("needs the cuda backend"));
}

// The value that is read goes unused, so the result is right and only the tool can tell.
TEST(Sanitizer, BlamesAPlantedReadOnItsCaseOnAGpu) {
  const TempFolder folder;
  folder.write("a.json", kvassay({"errors", "--example", "plan.prefix_lens.dtype"}).out);
  folder.write("b.json", kScatterCase);
  folder.write("c.json", kvassay({"errors", "--example", "plan.prefix_lens.rank"}).out);
  const Finished plain =
      kvassay({"replay", "--backend", "cuda", folder.path()}, with_mutant("read_overrun"));
  if (plain.status == 2) GTEST_SKIP() << plain.err;
  EXPECT_EQ(plain.last_line(), "3 passed, 0 failed, 0 skipped");

  const Finished run =
      kvassay({"replay", "--sanitizer", "memcheck", folder.path()}, with_mutant("read_overrun"));
  if (run.err.find("needs compute-sanitizer") != std::string::npos) GTEST_SKIP() << run.err;
  EXPECT_THAT(run.out, HasSubstr("b.json: memcheck: Invalid __global__ read")) << run.err;
  EXPECT_EQ(run.last_line(), "2 passed, 1 failed, 0 skipped");
}

}  // namespace
}  // namespace kvassay::testing
