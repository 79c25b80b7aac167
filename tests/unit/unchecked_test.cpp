// What a case states is checked, or is reported as unchecked. It never just passes.
#include "harness/judging/unchecked.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "harness/files/stored_case.h"
#include "harness/judging/run_case.h"
#include "tests/support/files.h"

namespace kvassay::harness {
namespace {

using ::testing::HasSubstr;
using testing::replaced;
using ::testing::StartsWith;

// Checks the rules, and then computes nothing.
class IdleBackend : public Backend {
 public:
  std::string_view name() const override { return "emulator"; }
  std::string device() const override { return ""; }
  int64_t workspace_bytes(const Op&, const Layout&) const override { return 0; }
  Result run(const Op& op, const Image& image) override {
    op.check(image.binding());
    return {};
  }
};

std::string outcome_of(const Case& call, Backend& backend) {
  const Verdict verdict = count_unchecked_as_skipped(run_case(call, backend));
  if (verdict.status == Verdict::Status::kPassed) return "passed";
  return fmt::format("{}: {}\n{}",
                     verdict.status == Verdict::Status::kFailed ? "failed" : "skipped",
                     verdict.fault.what, verdict.fault.details);
}

std::string outcome_of(std::string_view text) {
  return outcome_of(read_case(text), *make_reference_backend());
}

// `more` is JSON members for the top level, such as `"sampled": true`.
std::string with(std::string_view text, std::string_view more) {
  return replaced(text, "\"args\"", std::string(more) + ", \"args\"");
}

std::string expecting(std::string_view text, std::string_view name, std::string_view tensor) {
  return with(text, fmt::format(R"("expect": {{"tensors": {{"{}": {}}}}})", name, tensor));
}

constexpr std::string_view kScatter = R"({"format": "kvassay-case/1", "op": "scatter_req_token_ids",
  "args": {"flat_in": {"dtype": "int64", "shape": [2], "data": [7, 8]},
           "offsets": {"dtype": "int64", "shape": [3], "data": [0, 1, 2]},
           "req_pool_indices": {"dtype": "int64", "shape": [2], "data": [1, 0]},
           "pool_out": {"dtype": "int32", "shape": [2, 1], "fill": -7}}})";

// The second token's result is unspecified, because its lse is NaN.
constexpr std::string_view kMerge = R"({"format": "kvassay-case/1", "op": "attention_merge",
  "args": {"out_a": {"dtype": "float32", "shape": [2, 1, 1], "fill": 3},
           "lse_a": {"dtype": "float32", "shape": [1, 2], "data": [0, 0]},
           "out_b": {"dtype": "float32", "shape": [2, 1, 1], "fill": 3},
           "lse_b": {"dtype": "float32", "shape": [1, 2], "data": [0, "inf"]}}})";

TEST(Unchecked, ARefusedCallPassesOnlyIfTheCaseExpectsThat) {
  const std::string refused = replaced(kScatter, "int32", "int16");
  EXPECT_THAT(outcome_of(refused), StartsWith("skipped: the call is refused"));
  EXPECT_THAT(outcome_of(refused), HasSubstr("scatter_req_token_ids.pool_out.dtype"));
  EXPECT_EQ(outcome_of(with(refused, R"("expect": {"error": {}})")), "passed");
  EXPECT_THAT(outcome_of(with(refused, R"("expect": {"tensors": {}})")), StartsWith("failed"));
}

TEST(Unchecked, BadDataPassesOnlyIfTheCaseExpectsThat) {
  const std::string bad = replaced(kScatter, "[1, 0]", "[1, 9]");
  EXPECT_THAT(outcome_of(bad), StartsWith("skipped: the call holds bad data"));
  EXPECT_EQ(outcome_of(with(bad, R"("expect": {"bad_data": true})")), "passed");
  EXPECT_THAT(outcome_of(with(bad, R"("expect": {"bad_data": false})")), StartsWith("failed"));
}

TEST(Unchecked, AFindingOfAnyKindPassesOnceItIsFixed) {
  EXPECT_EQ(outcome_of(with(replaced(kScatter, "int32", "int16"),
                            R"("note": "Found by fuzzing: a call ran that should be refused.")")),
            "passed");
}

TEST(Unchecked, AnEmptyExpectationIsReported) {
  const std::string blank = with(kScatter, R"("expect": {})");
  for (const std::string& text :
       {blank, replaced(blank, "int32", "int16"), write_case(read_case(blank))})
    EXPECT_THAT(outcome_of(text), StartsWith(R"(skipped: the case's "expect" is empty)"));
  IdleBackend idle;
  EXPECT_THAT(outcome_of(read_case(blank), idle), StartsWith("failed: wrong values in pool_out"));
}

TEST(Unchecked, ASmallCallIsRunWholeThoughItAsksToBeSampled) {
  IdleBackend idle;
  const std::string sampled = with(kScatter, R"("sampled": true)");
  EXPECT_THAT(outcome_of(read_case(sampled), idle), StartsWith("failed: wrong values in pool_out"));
  EXPECT_EQ(outcome_of(sampled), "passed");
  EXPECT_THAT(outcome_of(expecting(sampled, "pool_out",
                                   R"({"dtype": "int32", "shape": [2, 1], "fill": 5})")),
              StartsWith("failed"));
}

TEST(Unchecked, TheValuesOfAGiantSampledCallAreReported) {
  std::string giant = replaced(with(kScatter, R"("sampled": true)"), R"([2], "data": [7, 8])",
                               R"([4294967297], "rows": [], "data": [])");
  giant = replaced(giant, "[0, 1, 2]", "[0, 1, 4294967297]");
  EXPECT_THAT(outcome_of(giant), StartsWith("skipped: the call is sampled"));
  EXPECT_THAT(
      outcome_of(expecting(giant, "pool_out", R"({"dtype": "int32", "shape": [2, 1], "fill": 5})")),
      StartsWith("skipped: the call is sampled"));
  EXPECT_EQ(outcome_of(expecting(giant, "pool_out", R"({"dtype": "int32", "shape": [2, 1]})")),
            "passed");
}

TEST(Unchecked, AnExpectedFloatWhereTheResultIsUnspecifiedIsReported) {
  EXPECT_EQ(outcome_of(kMerge), "passed");
  const std::string outcome = outcome_of(
      expecting(kMerge, "out", R"({"dtype": "float64", "shape": [2, 1, 1], "data": [3, 12345]})"));
  EXPECT_THAT(outcome, ::testing::Not(StartsWith("passed")));
  EXPECT_THAT(outcome, HasSubstr("12345"));
  EXPECT_EQ(
      outcome_of(expecting(
          kMerge, "out", R"({"dtype": "float64", "shape": [2, 1, 1], "rows": [0], "data": [3]})")),
      "passed");
}

TEST(Unchecked, ACallWithNoSpecifiedResultIsReported) {
  EXPECT_THAT(outcome_of(R"({"format": "kvassay-case/1", "op": "attention_varlen", "args": {
      "q": {"dtype": "float32", "shape": [1, 1, 1], "fill": 1e30},
      "k": {"dtype": "float32", "shape": [1, 1, 1], "fill": 1e30},
      "v": {"dtype": "float32", "shape": [1, 1, 1], "fill": 1},
      "cu_seqlens_q": {"dtype": "int32", "shape": [2], "data": [0, 1]},
      "cu_seqlens_k": {"dtype": "int32", "shape": [2], "data": [0, 1]}}})"),
              StartsWith("skipped: the call's input is not finite or overflows"));
}

TEST(Unchecked, AnExpectedIntegerWhereAnyValueIsAllowedIsReported) {
  constexpr std::string_view kSlotNamedTwice = R"({"format": "kvassay-case/1", "op": "write",
    "args": {"canary_buf": {"dtype": "uint8", "shape": [2, 32], "fill": 0}, "kernel_kind": 0,
      "violation_ring": {"dtype": "int64", "shape": [1, 8], "fill": 0},
      "violation_write_index": {"dtype": "int32", "shape": [1], "fill": 0},
      "slot_run_counter": {"dtype": "int64", "shape": [1], "fill": 0},
      "kernel_run_counter": {"dtype": "int64", "shape": [1], "fill": 0}, "real_kv_sources": [],
      "write_offsets": {"dtype": "int64", "shape": [2], "data": [0, 2]},
      "write_seed_slot_indices": {"dtype": "int64", "shape": [1], "fill": -1},
      "write_num_valid_reqs": {"dtype": "int32", "shape": [1], "fill": 1},
      "enable_chain_position_assert": {"dtype": "int32", "shape": [1], "fill": 0},
      "input_ids": {"dtype": "int64", "shape": [2], "data": [5, 6]},
      "positions": {"dtype": "int64", "shape": [2], "data": [0, 1]},
      "out_cache_loc": {"dtype": "int64", "shape": [2], "fill": 1}}})";
  EXPECT_THAT(outcome_of(expecting(kSlotNamedTwice, "canary_buf",
                                   R"({"dtype": "uint8", "shape": [2, 32], "fill": 0})")),
              StartsWith("skipped: the case expects a value that the op leaves unspecified"));
}

TEST(Unchecked, EitherOfTwoAllowedValuesCountsAsChecked) {
  for (const int token : {7, 8}) {
    const std::string pool =
        fmt::format(R"({{"dtype": "int32", "shape": [2, 1], "data": [{}, -7]}})", token);
    EXPECT_EQ(outcome_of(expecting(replaced(kScatter, "[1, 0]", "[0, 0]"), "pool_out", pool)),
              "passed");
  }
}

TEST(Unchecked, WhereAnExpectedTensorLiesIsChecked) {
  const auto placed = [](std::string_view members) {
    return outcome_of(
        expecting(kScatter, "pool_out",
                  fmt::format(R"({{"dtype": "int32", "shape": [2, 1], {}}})", members)));
  };
  EXPECT_EQ(placed(R"("strides": [1, 1])"), "passed");
  for (const char* wrong :
       {R"("strides": [4, 1])", R"("offset": 3)", R"("storage": "a")", R"("device": "host")"})
    EXPECT_THAT(placed(wrong), HasSubstr("pool_out has the wrong")) << wrong;
}

TEST(Unchecked, AWriteToARowThatASparseOutputLacksIsReported) {
  const auto listing = [](const std::string& rows) {
    return outcome_of(replaced(kScatter, "[2, 1]", "[9, 1], \"rows\": " + rows));
  };
  EXPECT_EQ(listing("[0, 1]"), "passed");
  EXPECT_THAT(listing("[0, 2]"), StartsWith("skipped: a sparse output lacks rows"));
}

TEST(Unchecked, OverlappingOutputsAreReported) {
  const std::string overlapping = replaced(kScatter, "[2, 1]", R"([2, 2], "strides": [1, 1])");
  EXPECT_THAT(outcome_of(overlapping), StartsWith("skipped: an output of the call overlaps"));
}

TEST(Unchecked, ALaterCallOfASequenceDoesNotHideAnEarlierOne) {
  const std::string sequence = fmt::format(R"({{"format": "kvassay-case/1", "calls": [{}, {}]}})",
                                           replaced(kScatter, "int32", "int16"), kScatter);
  EXPECT_THAT(outcome_of(sequence), StartsWith("skipped: the call is refused"));
  EXPECT_THAT(outcome_of(sequence), HasSubstr("in call 0"));
}

TEST(Unchecked, TheCorpusLeavesNothingUnchecked) {
  int64_t cases = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(testing::source_dir() / "corpus")) {
    if (entry.path().extension() != ".json") continue;
    ++cases;
    EXPECT_EQ(outcome_of(read_case_file(entry.path()), *make_reference_backend()), "passed")
        << entry.path();
  }
  EXPECT_GT(cases, 300);
}

}  // namespace
}  // namespace kvassay::harness
