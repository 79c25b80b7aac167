// The kernels on the emulator: as the harness drives them, and as an engine calls them.
#include <gmock/gmock.h>

#include "core/argument_binder.h"
#include "core/ops/batch_limits.h"
#include "harness/files/case_file.h"
#include "harness/generation/tensors.h"
#include "harness/judging/run_case.h"
#include "harness/memory/bound_call.h"
#include "ops/canary/workloads.h"
#include "ops/topk/workloads.h"
#include "optimized/ops.h"
#include "tests/support/cases.h"

namespace kvassay::harness {
namespace {

using Status = Verdict::Status;

void expect_valid_and_passed(const Case& call) {
  const Verdict verdict = run_case(call, *make_device_backend());
  EXPECT_EQ(verdict.status, Status::kPassed) << verdict.fault.what << "\n" << verdict.fault.details;
  EXPECT_EQ(verdict.kind, CallKind::kValid);
}

TEST(Kernels, AgreeWithTheReferenceOnGeneratedCases) {
  const auto backend = make_device_backend();
  int launched = 0;
  for (int seed = 0; seed < 4000; ++seed) {
    const Case call = testing::fuzzed_case(seed);
    const Verdict verdict = run_case(call, *backend);
    ASSERT_NE(verdict.status, Status::kFailed) << verdict.fault.what << "\n" << show_case(call);
    launched += verdict.variant.empty() ? 0 : 1;
  }
  EXPECT_GT(launched, 2500);
}

TEST(Kernels, PassSmallCopiesOfTheBenchmarks) {
  expect_valid_and_passed(ops::scatter_case({700, 0, 13}));
  for (const ops::Batch& batch : {ops::Batch::even("window", 3, 100, 1, 20),
                                  ops::Batch::even("prefill", 2, 0, 150),
                                  {"paged", {5, 70}, {6, 1}, 0, {2, 576, 16, 64}}}) {
    expect_valid_and_passed(ops::verify_case(batch, RealKvHashMode::kAll));
    expect_valid_and_passed(ops::write_case(batch, RealKvHashMode::kPartial));
    expect_valid_and_passed(ops::step_case(batch, RealKvHashMode::kAll));
  }
  for (const auto build : {ops::capture_case, ops::commit_case, ops::get_case})
    expect_valid_and_passed(build(40, {3, 2, 3}));
}

TEST(Kernels, ScatterTakesTheLargestBatch) {
  expect_valid_and_passed(ops::scatter_case(Integers(kMaxBatch, 1)));
}

// A plan that is too large for one block's scan, and so needs a workspace.
class LargePlan : public ::testing::Test {
 protected:
  const Case call = ops::plan_case(ops::Batch::even("", 1500, 2, 1));
  const Layout layout{op_of(call), call, Packing::kExact};
  const Image image{layout};
  const PlanArgs args = bind_arguments<PlanArgs>(BoundCall(image.binding()).named());
};

TEST_F(LargePlan, RefusesAWorkspaceThatIsTooSmall) {
  const int64_t bytes = workspace_bytes(args);
  const auto memory = allocate_host(bytes, false);
  EXPECT_THROW(plan(args), std::invalid_argument);
  EXPECT_THROW(plan(args, {.workspace = {memory.get(), bytes - 1}}), std::invalid_argument);
  EXPECT_EQ(plan(args, {.workspace = {memory.get(), bytes}}).variant, "chunked");
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(*args.verify_plan.verify_num_valid.as<int32_t>(), 3000);
}

TEST_F(LargePlan, RefusesAVariantThatDoesNotFitOrExist) {
  EXPECT_THROW(plan(args, {.variant = "fused"}), UnsupportedVariant);
  EXPECT_THROW(plan(args, {.variant = "fastest"}), UnsupportedVariant);
}

}  // namespace
}  // namespace kvassay::harness
