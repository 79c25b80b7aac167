#include "core/ops/verify_plan_allocate.h"
#include "core/ops/write_plan_allocate.h"
#include "reference/reference.h"

namespace kvassay::reference {

Owned<VerifyPlan> verify_plan_allocate(const VerifyPlanAllocateArgs& args, Allocator& allocator) {
  Owned<VerifyPlan> plan = allocate_uninitialized(args, allocator);
  *plan.enable.as<int32_t>() = 1;
  return plan;
}

Owned<WritePlan> write_plan_allocate(const WritePlanAllocateArgs& args, Allocator& allocator) {
  return allocate_uninitialized(args, allocator);
}

}  // namespace kvassay::reference
