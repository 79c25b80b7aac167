#include <gmock/gmock.h>

#include "harness/files/case_file.h"
#include "support/text_file.h"
#include "tests/support/attention.h"
#include "tests/support/command.h"

namespace kvassay::testing {
namespace {

using harness::Case;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Shrink : public ::testing::Test {
 protected:
  Finished shrink(const std::string& text, const std::string& mutant,
                  const std::string& workers = "mutants") const {
    return kvassay(
        {"shrink", "--backend", "emulator", "--time", "300", folder.write("case.json", text)},
        with_mutant(mutant, workers));
  }

  const TempFolder folder;
};

using SlowShrink = Shrink;

TEST_F(SlowShrink, CutsSequencesHeadsAndValuesDownToWhatTheFaultNeeds) {
  harness::Draw draw(1, harness::Scale::kSmall);
  const Finished run =
      shrink(write_case(attention_case({DType::kFloat32, {9, 4, 2}, {20, 290, 7}, 4, 2, 16}, draw)),
             "dropped_key", "attention-mutants");
  ASSERT_EQ(run.status, 0) << run.err;
  const Case call = harness::read_case(run.out);
  EXPECT_THAT(call.tensor("q").shape, ElementsAre(1, 1, 1));
  EXPECT_THAT(call.tensor("k").shape, ElementsAre(256, 1, 1));
  EXPECT_EQ(call.tensor("cu_seqlens_k").length(), 2);
}

TEST_F(Shrink, TakesTheFailingCallOutOfASequence) {
  Case sequence = harness::read_case(
      support::read_file(source_dir() / "corpus/sequences/capture-commit-get.json"));
  sequence.calls.push_back(harness::read_case(kScatterCase));
  const Finished run = shrink(write_case(sequence), "read_overrun");
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(harness::read_case(run.out).tensor("flat_in").shape, ElementsAre(1));
}

TEST_F(Shrink, LeavesASampledCallOneThatSoundKernelsPass) {
  const Finished run = shrink(R"({"format": "kvassay-case/1", "op": "scatter_req_token_ids",
    "sampled": true,
    "args": {"flat_in": {"dtype": "int64", "shape": [4294967297], "rows": [], "data": []},
             "offsets": {"dtype": "int64", "shape": [2], "data": [0, 4294967297]},
             "req_pool_indices": {"dtype": "int64", "shape": [1], "data": [0]},
             "pool_out": {"dtype": "int32", "shape": [1, 2], "fill": 0}}})",
                              "read_overrun");
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(harness::read_case(run.out).tensor("flat_in").shape, ElementsAre(1));
  const TempFolder other;
  EXPECT_EQ(kvassay({"replay", "--backend", "emulator", other.write("case.json", run.out)}).status,
            0);
}

TEST_F(Shrink, KeepsACaseWhoseOwnExpectationFails) {
  const std::string text = replaced(kScatterCase, "[1, 2, 7, -7]", "[1, 2, 8, -7]");
  const Finished run = shrink(text, "none");
  EXPECT_TRUE(harness::read_case(run.out) == harness::read_case(text));
  EXPECT_THAT(run.err, HasSubstr("the failure is in what the case expects"));
}

TEST_F(Shrink, ACaseThatPassesIsAMistake) {
  const Finished run = shrink(std::string(kScatterCase), "none");
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, HasSubstr("does not fail on emulator"));
}

}  // namespace
}  // namespace kvassay::testing
