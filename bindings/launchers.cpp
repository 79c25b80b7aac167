#include "bindings/launchers.h"

#include <algorithm>
#include <array>
#include <string>

#include "core/argument_binder.h"
#include "optimized/forward_ops.h"
#include "optimized/ops.h"

namespace kvassay::bindings {
namespace {

// The library promises that a small plan needs no workspace. Passing none tests that promise.
template <class Args>
LaunchOptions without_needless_workspace(LaunchOptions options, const Args& args) {
  constexpr int64_t kMostRequestsWithoutWorkspace = 1024;
  if constexpr (std::is_same_v<Args, PlanArgs> || std::is_same_v<Args, PlanOffsetsArgs>) {
    if (options.variant.empty() &&
        args.batch.req_pool_indices.shape[0] <= kMostRequestsWithoutWorkspace)
      options.workspace = {};
  }
  return options;
}

template <class Args, auto kFunction>
Launched bind_and_launch(const NamedCall& call, const LaunchOptions& options,
                         Allocator& allocator) {
  const Args args = bind_arguments<Args>(call);
  if constexpr (requires { kFunction(args, allocator, options); }) {
    return {.returned = tensors_of_new_plan(kFunction(args, allocator, options))};
  } else {
    return {.variant = kFunction(args, without_needless_workspace(options, args)).variant};
  }
}

template <class Args>
int64_t bind_and_size_workspace(const NamedCall& call, std::string_view variant) {
  if constexpr (requires(const Args& args) { kvassay::workspace_bytes(args, variant); }) {
    return kvassay::workspace_bytes(bind_arguments<Args>(call), variant);
  } else {
    return 0;
  }
}

template <class Args, auto kFunction>
constexpr Launcher launcher() {
  return {Args::kOp, bind_and_launch<Args, kFunction>, bind_and_size_workspace<Args>};
}

constexpr std::array kLaunchers{
    launcher<ScatterArgs, scatter_req_token_ids>(),
    launcher<VerifyPlanAllocateArgs, verify_plan_allocate>(),
    launcher<WritePlanAllocateArgs, write_plan_allocate>(),
    launcher<PlanOffsetsArgs, plan_offsets>(),
    launcher<PlanArgs, plan>(),
    launcher<WriteArgs, write>(),
    launcher<VerifyArgs, verify>(),
    launcher<GuardStepArgs, guard_step>(),
    launcher<TopkCaptureArgs, topk_capture>(),
    launcher<TopkCommitArgs, topk_commit>(),
    launcher<TopkGetArgs, topk_get>(),
    launcher<AttentionVarlenArgs, attention_varlen>(),
    launcher<AttentionPagedArgs, attention_paged>(),
    launcher<AttentionMergeArgs, attention_merge>(),
    launcher<KvStoreArgs, kv_store>(),
    launcher<RopeStoreArgs, rope_store>(),
    launcher<KvOffloadArgs, kv_offload>(),
    launcher<VerifyLayoutArgs, verify_layout>(),
    launcher<MoeGateArgs, moe_gate>(),
    launcher<NormScaleShiftArgs, norm_scale_shift>(),
    launcher<CanaryInfoArgs, canary_info>(),
};

}  // namespace

const Launcher& launcher_of(std::string_view op) {
  const auto found = std::ranges::find(kLaunchers, op, &Launcher::op);
  if (found == kLaunchers.end()) throw WrongCall("there is no op called " + std::string(op));
  return *found;
}

}  // namespace kvassay::bindings
