#include "core/arithmetic.h"
#include "core/ops/batch_limits.h"
#include "optimized/guard_step/guard_launch.h"
#include "optimized/ops.h"
#include "optimized/runtime.h"

namespace kvassay {

int64_t workspace_bytes(const GuardStepArgs& args, std::string_view /*variant*/) {
  const int64_t requests = args.batch.req_pool_indices.shape[0];
  const int64_t tokens = args.input_ids.shape[0];
  if (requests < 0 || requests > kMaxBatch || tokens < 0 || tokens > kInt32Max) return 0;
  return guard_workspace_bytes(requests, tokens, args.v_head ? 2 : 1);
}

LaunchInfo guard_step(const GuardStepArgs& args, const LaunchOptions& options) {
  check(args);
  choose_variant(options.variant, {{"staged"}, {"direct"}});  // Or only the head would run.
  require_workspace(options.workspace, workspace_bytes(args));
  launch_guard_head(args, {}, options);
  return launch_guard_tail(args, {}, options);
}

}  // namespace kvassay
