// A launch may start before the last has ended, and must still see all that it wrote.
#include "harness/backends/device/captured_graph.h"
#include "harness/backends/device/launch_op.h"
#include "ops/canary/workloads.h"
#include "optimized/ops.h"
#include "optimized/runtime.h"
#include "tests/device/uploaded.h"

namespace kvassay::testing {
namespace {

using Ordering = OnDevice;

TEST_F(Ordering, VerifySeesTheCountOfThePlanJustBeforeIt) {
  const auto batch = ops::Batch::even("", 4, 50, 1);
  const Uploaded<PlanArgs> planning(ops::plan_case(batch));
  Uploaded<VerifyArgs> checking(ops::verify_case(batch, RealKvHashMode::kNone));
  checking.args.plan = planning.args.verify_plan;
  PlanArgs shorter = planning.args;
  shorter.batch.prefix_lens = shorter.batch.extend_seq_lens;
  check_cuda(cudaDeviceSynchronize(), "the upload");

  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  // A verify that read the count too soon would take a full plan's for a short one's.
  const harness::CapturedGraph graph(stream, [&] {
    for (int i = 0; i < 4; ++i) {
      plan(planning.args, {.stream = stream});
      plan(shorter, {.stream = stream});
      verify(checking.args, {.stream = stream});
    }
  });
  const int replays = is_emulated() ? 1 : 500;
  for (int i = 0; i < replays; ++i) graph.replay(stream);
  check_cuda(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  int64_t slots = 0;
  check_cuda(cudaMemcpy(&slots, checking.args.context.slot_run_counter.data, sizeof(slots),
                        cudaMemcpyDeviceToHost),
             "cudaMemcpy");
  cudaStreamDestroy(stream);
  EXPECT_EQ(slots - checking.call.tensor("slot_run_counter").get(0), replays * 4 * 4);
}

}  // namespace
}  // namespace kvassay::testing
