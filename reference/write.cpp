#include "reference/canary.h"

#include "core/ops/write.h"
#include "reference/new_tokens.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {
Outcome write(const WriteArgs& args) {
  check(args);
  CanaryCall call(args.context);
  call.check_violation_count();
  const auto offsets = vector<int64_t>(args.plan.write_offsets);
  const auto seeds = vector<int64_t>(args.plan.write_seed_slot_indices);
  const int64_t requests = scalar<int32_t>(args.plan.write_num_valid_reqs);
  if (requests < 0 || requests > seeds.size()) {
    call.report_bad_plan();
    return finish(call.outcome(), args.status);
  }

  for (int64_t request = 0; request < requests; ++request) {
    const int64_t begin = offsets(request);
    const int64_t end = offsets(request + 1);
    if (begin == end) continue;
    if (begin < 0 || end < begin || end > args.input_ids.shape[0]) {
      call.report_bad_plan();
    } else {
      call.write(seeds(request), tokens_of(args, begin, end),
                 scalar<int32_t>(args.enable_chain_position_assert) != 0);
    }
  }
  return finish(call.outcome(), args.status);
}

}  // namespace kvassay::reference
