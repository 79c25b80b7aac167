#include "optimized/device/launch.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

// A kernel rather than a copy, which would wait for the stream or need pinned memory.
__global__ void enable_kernel(const Pending<int32_t*> enable) { *enable.wait() = 1; }

}  // namespace

Owned<VerifyPlan> verify_plan_allocate(const VerifyPlanAllocateArgs& args, Allocator& allocator,
                                       const LaunchOptions& options) {
  Owned<VerifyPlan> plan = allocate_uninitialized(args, allocator);
  const CurrentDevice device(allocator.device());
  Kernel<int32_t*>{enable_kernel, 1}.launch(1, options.stream, plan.enable.as<int32_t>());
  return plan;
}

Owned<WritePlan> write_plan_allocate(const WritePlanAllocateArgs& args, Allocator& allocator,
                                     const LaunchOptions& /*options*/) {
  return allocate_uninitialized(args, allocator);
}

}  // namespace kvassay
