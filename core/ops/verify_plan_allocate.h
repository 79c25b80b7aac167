#pragma once

#include <cstdint>

#include "core/allocator.h"
#include "core/ops/plans.h"
#include "core/rules.h"

namespace kvassay {

struct VerifyPlanAllocateArgs {
  int64_t verify_capacity = 0;
};

template <>
const RuleSet<VerifyPlanAllocateArgs>& rules_of();

// Checks the call and allocates the plan's tensors, without setting any of their values.
Owned<VerifyPlan> allocate_uninitialized(const VerifyPlanAllocateArgs& args, Allocator& allocator);

}  // namespace kvassay
