#pragma once

#include "core/ops/verify_plan_allocate.h"
#include "core/ops/write_plan_allocate.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

// The spec of such an op names only one of the plan's tensors, which is enough to make the capacity
// a size.
template <class Plan>
struct PlanAllocateOp : DescriptorDefaults {
  static constexpr int kFuzzWeight = 1;

  static std::vector<Dimension> dimensions(const Case& /*call*/) { return {}; }
  static bool can_capture(const Case& /*call*/) { return false; }

  static std::vector<std::string_view> returned() {
    std::vector<std::string_view> names;
    for (const ReturnedTensor& tensor : tensors_of_new_plan(Plan())) names.push_back(tensor.name);
    return names;
  }
};

struct VerifyPlanAllocateOp : PlanAllocateOp<VerifyPlan> {
  using Args = VerifyPlanAllocateArgs;
  static constexpr std::string_view kSummary = "allocates the tensors of a VerifyPlan";

  static Spec spec();
  static void add_breakers(Breakers& breakers);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.returned =
        tensors_of_new_plan(reference::verify_plan_allocate(args, invocation.allocator));
  }
};

struct WritePlanAllocateOp : PlanAllocateOp<WritePlan> {
  using Args = WritePlanAllocateArgs;
  static constexpr std::string_view kSummary = "allocates the tensors of a WritePlan";

  static Spec spec();
  static void add_breakers(Breakers& breakers);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.returned =
        tensors_of_new_plan(reference::write_plan_allocate(args, invocation.allocator));
  }
};

}  // namespace kvassay::ops
