// Release 0.1.0 wrote the files in tests/stored/cases-1, with save_case and by fuzzing.
#include <gtest/gtest.h>

#include "campaign/cases/case_storage.h"
#include "harness/files/stored_case.h"
#include "harness/judging/run_case.h"
#include "harness/judging/unchecked.h"
#include "support/text_file.h"
#include "tests/support/files.h"

namespace kvassay::harness {
namespace {

std::filesystem::path released(const std::string& name) {
  return testing::source_dir() / "tests/stored/cases-1" / (name + ".json");
}

class ReleasedCase : public ::testing::TestWithParam<std::string> {};

TEST_P(ReleasedCase, OpensWholeAndPasses) {
  const Case call = read_case_file(released(GetParam()));
  EXPECT_EQ(write_case(call), support::read_file(released(GetParam())));
  const Verdict verdict = count_unchecked_as_skipped(run_case(call, *make_reference_backend()));
  EXPECT_EQ(verdict.status, Verdict::Status::kPassed) << verdict.fault.what;
}

INSTANTIATE_TEST_SUITE_P(Stored, ReleasedCase,
                         ::testing::Values("found-sampled-merge", "found-sparse-verify",
                                           "found-write", "saved-attention-views",
                                           "saved-merge-non-finite"));

TEST(ReleasedLargeCase, KeepsItsListedValuesWhenItIsSavedAgain) {
  const Case call = read_case_file(released("saved-scatter-large"));
  const Integers tokens = call.tensor("flat_in").integers();
  ASSERT_EQ(tokens.size(), 8200);
  for (int64_t i = 0; i < std::ssize(tokens); ++i) ASSERT_EQ(tokens[i], i % 10);
  EXPECT_EQ(campaign::load_case_text(released("saved-scatter-large")),
            support::read_file(released("saved-scatter-large")));

  const testing::TempFolder folder;
  write_case_file(folder / "again.json", call);
  EXPECT_TRUE(std::filesystem::exists(folder / "again.safetensors"));
  EXPECT_TRUE(read_case_file(folder / "again.json") == call);
}

}  // namespace
}  // namespace kvassay::harness
