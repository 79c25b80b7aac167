// A kernel that hides an infinity fails if it is ours, or if its plug-in has promised not to.
#include <gmock/gmock.h>

#include <cmath>

#include "harness/files/case_file.h"
#include "harness/judging/memory_comparison.h"
#include "harness/judging/run_case.h"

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

// Runs the reference, and then overwrites the element of `out` that an infinite input reaches.
class OverwritingBackend : public Backend {
 public:
  OverwritingBackend(double value, Supports supports)
      : value_(value), supports_(std::move(supports)) {}

  std::string_view name() const override { return "overwriting"; }
  std::string device() const override { return ""; }
  int64_t workspace_bytes(const Op&, const Layout&) const override { return 0; }
  const Supports& supports() const override { return supports_; }
  Result run(const Op& op, const Image& image) override {
    make_reference_backend()->run(op, image);
    TensorData out = image.binding().load("out");
    store_number(out.dtype, out.at(1), value_);
    image.binding().store("out", out.bytes);
    return {};
  }

 private:
  double value_;
  Supports supports_;
};

// `promises` are the keywords of a plug-in. Without them the backend counts as one of ours.
Verdict::Status status_with(double value, std::optional<std::string_view> promises = {}) {
  const Case call = read_case(R"({"format": "kvassay-case/1", "op": "attention_merge", "args": {
      "out_a": {"dtype": "float16", "shape": [1, 1, 2], "data": [1, "inf"]},
      "lse_a": {"dtype": "float32", "shape": [1, 1], "fill": 0},
      "out_b": {"dtype": "float16", "shape": [1, 1, 2], "fill": 1},
      "lse_b": {"dtype": "float32", "shape": [1, 1], "fill": 0}}})");
  Supports supports;
  if (promises) supports[call.op] = Support::parse(op_of(call), *promises, "cpu");
  OverwritingBackend backend(value, supports);
  return run_case(call, backend).status;
}

TEST(NonFiniteVerdict, BindsOurKernels) {
  EXPECT_EQ(status_with(kLargestHalf), Verdict::Status::kFailed);
  EXPECT_EQ(status_with(NAN), Verdict::Status::kPassed);
}

TEST(NonFiniteVerdict, BindsOnlyThePluginsThatPromiseIt) {
  constexpr std::string_view kPromise = R"({"keeps_non_finite": true})";
  EXPECT_EQ(status_with(kLargestHalf, kPromise), Verdict::Status::kFailed);
  EXPECT_EQ(status_with(INFINITY, kPromise), Verdict::Status::kPassed);
  EXPECT_EQ(status_with(kLargestHalf, "{}"), Verdict::Status::kPassed);
}

}  // namespace
}  // namespace kvassay::harness
