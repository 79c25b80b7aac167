// The oracle: serial, plain, and sharing no index or hash code with the kernels. Every tensor must
// lie in host memory, whatever device it claims. Each function throws Error for a refused call.
#pragma once

#include "core/ops/attention_merge.h"
#include "core/ops/attention_varlen.h"
#include "core/ops/plan.h"
#include "core/ops/plan_offsets.h"
#include "core/ops/scatter_req_token_ids.h"
#include "core/ops/verify.h"
#include "core/ops/write.h"
#include "core/ops/topk_capture.h"
#include "core/ops/topk_commit.h"
#include "core/ops/topk_get.h"
#include "core/ops/verify_plan_allocate.h"
#include "core/ops/write_plan_allocate.h"
#include "reference/outcome.h"

namespace kvassay::reference {

Outcome scatter_req_token_ids(const ScatterArgs& args);
Owned<VerifyPlan> verify_plan_allocate(const VerifyPlanAllocateArgs& args, Allocator& allocator);
Owned<WritePlan> write_plan_allocate(const WritePlanAllocateArgs& args, Allocator& allocator);
Outcome plan_offsets(const PlanOffsetsArgs& args);
Outcome plan(const PlanArgs& args);
Outcome write(const WriteArgs& args);
Outcome verify(const VerifyArgs& args);
Outcome guard_step(const GuardStepArgs& args);
Outcome topk_capture(const TopkCaptureArgs& args);
Outcome topk_commit(const TopkCommitArgs& args);
Outcome topk_get(const TopkGetArgs& args);
Outcome attention_varlen(const AttentionVarlenArgs& args);
Outcome attention_merge(const AttentionMergeArgs& args);

}  // namespace kvassay::reference
