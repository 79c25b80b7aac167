// The list of ops. A new one needs a line here, and nothing else outside its own files.
#pragma once

#include "ops/attention/attention_merge.h"
#include "ops/attention/attention_varlen.h"
#include "ops/canary/guard_step.h"
#include "ops/canary/plan.h"
#include "ops/canary/plan_allocate.h"
#include "ops/canary/plan_offsets.h"
#include "ops/canary/scatter_req_token_ids.h"
#include "ops/canary/verify.h"
#include "ops/canary/write.h"
#include "ops/topk/topk_capture.h"
#include "ops/topk/topk_commit.h"
#include "ops/topk/topk_get.h"

namespace kvassay::harness {

void for_each_descriptor(const auto& visit) {
  visit.template operator()<ScatterOp>();
  visit.template operator()<VerifyPlanAllocateOp>();
  visit.template operator()<WritePlanAllocateOp>();
  visit.template operator()<PlanOffsetsOp>();
  visit.template operator()<PlanOp>();
  visit.template operator()<WriteOp>();
  visit.template operator()<VerifyOp>();
  visit.template operator()<GuardStepOp>();
  visit.template operator()<TopkCaptureOp>();
  visit.template operator()<TopkCommitOp>();
  visit.template operator()<TopkGetOp>();
  visit.template operator()<AttentionVarlenOp>();
  visit.template operator()<AttentionMergeOp>();
}

}  // namespace kvassay::harness
