#include "reference/canary.h"
#include "reference/hash.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

void check_input(const WriteArgs& args, CanaryCall& call, int64_t entry, int64_t slot,
                 const Slot& value) {
  if (!args.expected_input_tokens || !args.expected_input_positions) return;
  const int64_t token = vector<int64_t>(*args.expected_input_tokens)(entry);
  const int64_t position = vector<int64_t>(*args.expected_input_positions)(entry);
  int64_t reasons = 0;
  if (value.token != token) reasons |= kReasonWriteToken;
  if (value.position != position) reasons |= kReasonWritePosition;
  if (reasons != 0) {
    call.report({slot, value.position, value.token, token, value.prev_hash, position, reasons});
  }
}

void write_request(const WriteArgs& args, CanaryCall& call, int64_t seed, int64_t begin,
                   int64_t end) {
  if (seed >= 0 && !call.in_buffer(seed)) {
    call.report_bad_index(seed, -1);
    seed = -1;
  }
  const bool check_positions = seed >= 0 && scalar<int32_t>(args.enable_chain_position_assert) != 0;
  int64_t hash = call.hash_after(seed);
  int64_t last_position = seed >= 0 ? call.load(seed).position : 0;

  for (int64_t entry = begin; entry < end; ++entry) {
    const int64_t slot = vector<int64_t>(args.out_cache_loc)(entry);
    const int64_t token = vector<int64_t>(args.input_ids)(entry);
    const int64_t position = vector<int64_t>(args.positions)(entry);
    if (slot < 0) continue;
    call.count_slots(1);
    if (!call.in_buffer_and_sources(slot)) {
      call.report_bad_index(slot, position);
      continue;
    }

    const Slot value{token, position, hash, real_kv_hash(args.context, slot)};
    check_input(args, call, entry, slot, value);
    const int64_t next_position = wrapping_sum(last_position, 1);
    if (check_positions && position != next_position) {
      call.report({slot, position, token, token, hash, next_position, kReasonWritePosition});
    }
    call.store(slot, value);
    hash = advance(hash, token, position);
    last_position = position;
  }
}

}  // namespace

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
      write_request(args, call, seeds(request), begin, end);
    }
  }
  return finish(call.outcome(), args.status);
}

}  // namespace kvassay::reference
