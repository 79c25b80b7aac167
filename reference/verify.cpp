#include <algorithm>

#include "core/ops/verify.h"
#include "reference/canary.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {
Outcome verify(const VerifyArgs& args) {
  check(args);
  CanaryCall call(args.context);
  if (scalar<int32_t>(args.plan.enable) == 0) return finish(call.outcome(), args.status);

  call.check_violation_count();
  const int64_t entries = std::min<int64_t>(scalar<int32_t>(args.plan.verify_num_valid),
                                            args.plan.verify_slot_indices.shape[0]);
  if (entries < 0) {
    call.report_bad_plan();
  } else {
    call.count_slots(entries);
  }
  for (int64_t entry = 0; entry < entries; ++entry) {
    const auto of = [&](const Tensor& column) { return vector<int64_t>(column)(entry); };
    call.verify({of(args.plan.verify_slot_indices), of(args.plan.verify_prev_slot_indices),
                 of(args.plan.verify_expected_positions),
                 args.check_verify_expected_token ? of(args.plan.verify_expected_tokens) : -1});
  }
  return finish(call.outcome(), args.status);
}

}  // namespace kvassay::reference
