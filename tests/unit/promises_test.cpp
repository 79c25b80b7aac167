#include <gtest/gtest.h>

#include "harness/specs/support.h"

namespace kvassay::harness {
namespace {

TEST(Promises, ANameInFullBeatsAnyPattern) {
  for (const char* promises : {R"({"strides": {"*": "contiguous", "q": "any", "q*": "rows"}})",
                               R"({"strides": {"q*": "rows", "q": "any", "*": "contiguous"}})"}) {
    const Support support = Support::parse(*find_op("attention_paged"), promises, "cpu");
    EXPECT_EQ(support.strides_of("q"), Support::Strides::kAny);
    EXPECT_EQ(support.strides_of("q_descale"), Support::Strides::kRows);
    EXPECT_EQ(support.strides_of("k_cache"), Support::Strides::kContiguous);
  }
}

}  // namespace
}  // namespace kvassay::harness
