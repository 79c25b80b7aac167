#include <algorithm>

#include "reference/canary.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

void verify_entry(const VerifyArgs& args, CanaryCall& call, int64_t entry) {
  const int64_t slot = vector<int64_t>(args.plan.verify_slot_indices)(entry);
  const int64_t previous = vector<int64_t>(args.plan.verify_prev_slot_indices)(entry);
  const int64_t position = vector<int64_t>(args.plan.verify_expected_positions)(entry);
  if (slot == 0) return;
  if (!call.in_buffer_and_sources(slot)) return call.report_bad_index(slot, position);
  if (previous > 0 && !call.in_buffer(previous)) return call.report_bad_index(previous, position);

  const Slot stored = call.load(slot);
  const int64_t hash = previous == 0 ? stored.prev_hash : call.hash_after(previous);
  const int64_t token = args.check_verify_expected_token
                            ? vector<int64_t>(args.plan.verify_expected_tokens)(entry)
                            : -1;
  int64_t reasons = 0;
  if (stored.prev_hash != hash) reasons |= kReasonChainHash;
  if (stored.position != position) reasons |= kReasonPosition;
  if (stored.real_kv_hash != real_kv_hash(args.context, slot)) reasons |= kReasonRealKvHash;
  if (token != -1 && stored.token != token) reasons |= kReasonVerifyToken;
  if (reasons != 0) {
    call.report({slot, stored.position, stored.token, token, stored.prev_hash, hash, reasons});
  }
}

}  // namespace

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
  for (int64_t entry = 0; entry < entries; ++entry) verify_entry(args, call, entry);
  return finish(call.outcome(), args.status);
}

}  // namespace kvassay::reference
