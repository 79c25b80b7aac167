// The references of the built-in ops. They are serial and plain, and share no indexing or hashing
// code with the kernels. Every tensor must lie in host memory, whatever device it claims. Each
// function throws Error for a refused call.
#pragma once

#include "core/allocator.h"
#include "reference/outcome.h"

// Only declared, so that a change to one op's arguments does not recompile the others.
namespace kvassay {
struct AttentionMergeArgs;
struct AttentionPagedArgs;
struct AttentionVarlenArgs;
struct CanaryInfoArgs;
struct GuardStepArgs;
struct KvOffloadArgs;
struct KvStoreArgs;
struct MoeGateArgs;
struct NormScaleShiftArgs;
struct PlanArgs;
struct PlanOffsetsArgs;
struct RopeStoreArgs;
struct ScatterArgs;
struct TopkCaptureArgs;
struct TopkCommitArgs;
struct TopkGetArgs;
struct VerifyArgs;
struct VerifyLayoutArgs;
struct VerifyPlan;
struct VerifyPlanAllocateArgs;
struct WriteArgs;
struct WritePlan;
struct WritePlanAllocateArgs;
}  // namespace kvassay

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
Outcome attention_paged(const AttentionPagedArgs& args);
Outcome attention_merge(const AttentionMergeArgs& args);
Outcome canary_info(const CanaryInfoArgs& args);
Outcome kv_store(const KvStoreArgs& args);
Outcome rope_store(const RopeStoreArgs& args);
Outcome kv_offload(const KvOffloadArgs& args);
Outcome verify_layout(const VerifyLayoutArgs& args);
Outcome moe_gate(const MoeGateArgs& args);
Outcome norm_scale_shift(const NormScaleShiftArgs& args);

// These take a call that breaks no rule, and read none of its floats.
bool has_bad_data(const AttentionVarlenArgs& args);
bool has_bad_data(const AttentionPagedArgs& args);

}  // namespace kvassay::reference
