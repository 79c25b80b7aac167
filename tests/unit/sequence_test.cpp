#include <gmock/gmock.h>

#include "harness/files/case_file.h"
#include "harness/judging/run_case.h"
#include "support/file_error.h"
#include "support/text_file.h"
#include "tests/support/files.h"

namespace kvassay::harness {
namespace {

using ::testing::HasSubstr;

std::string example() {
  return support::read_file(testing::source_dir() / "corpus/sequences/capture-commit-get.json");
}

TEST(Sequence, SurvivesItsFile) {
  EXPECT_TRUE(read_case(write_case(read_case(example()))) == read_case(example()));
}

TEST(Sequence, AFailureNamesItsCall) {
  const Verdict verdict = run_case(read_case(testing::replaced(example(), "[30, 10]", "[10, 30]")),
                                   *make_reference_backend());
  EXPECT_EQ(verdict.status, Verdict::Status::kFailed);
  EXPECT_THAT(verdict.fault.details, HasSubstr("in call 4, of topk_get"));
}

TEST(Sequence, OnlyANamedStorageMayLackValues) {
  EXPECT_THAT([] { read_case(testing::replaced(example(), R"(, "storage": "device")", "")); },
              ::testing::ThrowsMessage<support::FileError>(
                  HasSubstr("calls[0].args.device_buffer: has no values")));
}

}  // namespace
}  // namespace kvassay::harness
