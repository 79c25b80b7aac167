// The ops on a GPU. Each checks its rules and throws Error before anything is launched. Unless
// noted, a launch neither allocates nor waits, so it can be captured in a CUDA graph.
#pragma once

#include "core/ops/attention_merge.h"
#include "core/ops/attention_paged.h"
#include "core/ops/attention_varlen.h"
#include "core/ops/guard_step.h"
#include "core/ops/plan.h"
#include "core/ops/plan_offsets.h"
#include "core/ops/scatter_req_token_ids.h"
#include "core/ops/topk_capture.h"
#include "core/ops/topk_commit.h"
#include "core/ops/topk_get.h"
#include "core/ops/verify.h"
#include "core/ops/verify_plan_allocate.h"
#include "core/ops/write.h"
#include "core/ops/write_plan_allocate.h"
#include "optimized/device_allocator.h"
#include "optimized/launch_options.h"

namespace kvassay {

LaunchInfo scatter_req_token_ids(const ScatterArgs& args, const LaunchOptions& options = {});
LaunchInfo plan_offsets(const PlanOffsetsArgs& args, const LaunchOptions& options = {});
LaunchInfo plan(const PlanArgs& args, const LaunchOptions& options = {});
LaunchInfo write(const WriteArgs& args, const LaunchOptions& options = {});
LaunchInfo verify(const VerifyArgs& args, const LaunchOptions& options = {});
// Two launches, with nothing between them. An engine wants Guard, which puts its forward pass
// there.
LaunchInfo guard_step(const GuardStepArgs& args, const LaunchOptions& options = {});

LaunchInfo topk_capture(const TopkCaptureArgs& args, const LaunchOptions& options = {});
// Throws std::invalid_argument if the host buffer is not pinned.
LaunchInfo topk_commit(const TopkCommitArgs& args, const LaunchOptions& options = {});
// Waits for the stream, and so cannot be captured. `topk` is complete when it returns.
LaunchInfo topk_get(const TopkGetArgs& args, const LaunchOptions& options = {});
// A `topk` of this many cells is worth several threads, or the GPU if it is pinned.
inline constexpr int64_t kLeastGatheredCells = 64 << 10;

// Waits for the stream unless both boundaries have host copies.
LaunchInfo attention_varlen(const AttentionVarlenArgs& args, const LaunchOptions& options = {});
LaunchInfo attention_paged(const AttentionPagedArgs& args, const LaunchOptions& options = {});
LaunchInfo attention_merge(const AttentionMergeArgs& args, const LaunchOptions& options = {});

// `enable` is set to 1 in the order of the stream; the other tensors start unspecified.
Owned<VerifyPlan> verify_plan_allocate(const VerifyPlanAllocateArgs& args, Allocator& allocator,
                                       const LaunchOptions& options = {});
Owned<WritePlan> write_plan_allocate(const WritePlanAllocateArgs& args, Allocator& allocator,
                                     const LaunchOptions& options = {});

// The scratch that a call needs: none up to 1024 requests. Safe on arguments that would be refused.
int64_t workspace_bytes(const PlanOffsetsArgs& args, std::string_view variant = {});
int64_t workspace_bytes(const PlanArgs& args, std::string_view variant = {});
// Always some: the head leaves its chains there for the tail.
int64_t workspace_bytes(const GuardStepArgs& args, std::string_view variant = {});
// Attention also runs without it, but then may leave some of the GPU idle at the end.
int64_t workspace_bytes(const AttentionVarlenArgs& args, std::string_view variant = {});
int64_t workspace_bytes(const AttentionPagedArgs& args, std::string_view variant = {});

}  // namespace kvassay
