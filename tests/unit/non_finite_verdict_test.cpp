// A kernel that hides an infinity fails if it is ours, or if its plug-in has promised not to.
#include <gmock/gmock.h>

#include <cmath>

#include "harness/cases/element.h"
#include "harness/judging/comparison.h"

namespace kvassay::harness {
namespace {

using ::testing::HasSubstr;

constexpr double kLargestHalf = 65504;

TEST(NonFiniteVerdict, AnEstimateThatDemandsANonFiniteValueTakesAnySuchAndNoOther) {
  const std::vector estimates{reference::Estimate::non_finite()};
  const auto fault_in = [&](double value) {
    TensorData out = TensorData::filled(DType::kFloat16, {1});
    store_number(out.dtype, out.at(0), value);
    return compare_floats("out", {}, estimates, out);
  };
  for (const double value : {NAN, INFINITY, -INFINITY}) EXPECT_FALSE(fault_in(value)) << value;
  for (const double value : {0.0, kLargestHalf}) {
    EXPECT_THAT(fault_in(value).value_or(Fault()).details,
                HasSubstr("expected an infinity or a NaN"));
  }
}

}  // namespace
}  // namespace kvassay::harness
