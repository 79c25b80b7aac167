#include <gmock/gmock.h>

#include "support/text_file.h"
#include "tests/support/command.h"

namespace kvassay::testing {
namespace {

using ::testing::HasSubstr;

TEST(Usage, AMistakeIsNamedAndGivesStatus2) {
  const std::vector<std::pair<Words, std::string>> mistakes{
      {{}, "name a command"},
      {{"fuz"}, "fuz"},
      {{"fuzz", "--time", "-1"}, "--time"},
      {{"fuzz", "--time", "nan"}, "--time"},
      {{"fuzz", "--time", "5m"}, "--time"},
      {{"fuzz", "--jobs", "0"}, "--jobs"},
      {{"fuzz", "--seed", "-1"}, "--seed"},
      {{"fuzz", "--op", "scatter"}, "scatter_req_token_ids"},
      {{"fuzz", "--backend", "reference", "--out", "/dev/null/x"}, "cannot write there"},
      {{"replay", "--backend", "gpu"}, "emulator"},
      {{"replay", "--max-memory", "lots"}, "--max-memory"},
      {{"show"}, "FILE"},
      {{"simulate", "--fault", "lunch"}, "double_alloc"},
      {{"simulate", "--steps", "0"}, "--steps"},
      {{"simulate", "--layer", "128"}, "from 0 to 127"},
      {{"simulate", "--fault", "chunk_token", "--byte", "3"}, "only the real_kv faults"},
      {{"simulate", "--backend", "reference"}, "emulator"},
      {{"simulate", "--fuzz", "1", "--fault", "none"}, "excludes"},
      {{"simulate", "--schedule", "0g"}, "hex digits"},
      {{"bench", "--filter", "("}, "no regular expression"},
      {{"bench", "--filter", "sort"}, "no workload matches 'sort'"},
      {{"bench", "--backend", "emulator"}, "reference"},
      {{"bench", "--backend", "reference", "--peer", "sglang"}, "only with --backend cuda"},
      {{"bench", "--backend", "reference", "--out", "/dev/null/x"}, "/dev/null/x"},
      {{"bench", "--out", "/tmp"}, "folder"},
      {{"compare", "one.json"}, "NEW"},
      {{"compare", "absent.json", "absent.json"}, "absent.json"},
      {{"compare", "a", "b", "--threshold", "-1"}, "--threshold"},
      {{"errors", "--example", "plan.nothing"}, "no rule called plan.nothing"},
      {{"errors", "--example", "guard.phase.order"}, "it is a rule of the guard"},
  };
  for (const auto& [words, message] : mistakes) {
    const Finished run = kvassay(words);
    EXPECT_EQ(run.status, 2) << message;
    EXPECT_THAT(run.err, HasSubstr(message));
  }
}

TEST(Usage, HelpIsNoMistake) {
  const Finished run = kvassay({"fuzz", "--help"});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, HasSubstr("--time SECONDS"));
}

TEST(Listings, OpsComeWithTheirVariants) {
  EXPECT_THAT(kvassay({"ops"}).out, ::testing::ContainsRegex("\nverify .*\n  variant direct"));
}

// Users match on ids and search for messages, so a change to either must be a deliberate one.
TEST(Listings, ErrorsAreThoseOfTheManual) {
  EXPECT_TRUE(kvassay({"errors", "--markdown"}).out ==
              support::read_file(source_dir() / "docs/errors.md"))
      << "scripts/run errors --markdown > docs/errors.md";
}

TEST(Listings, AnErrorsExampleReplays) {
  const TempFolder folder;
  const std::string file =
      folder.write("a.json", kvassay({"errors", "--example", "plan.prefix_lens.dtype"}).out);
  EXPECT_THAT(kvassay({"replay", "-v", "--backend", "emulator", file}).out,
              HasSubstr("PASS " + file + " (plan.prefix_lens.dtype)"));
}

}  // namespace
}  // namespace kvassay::testing
