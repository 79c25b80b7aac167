#include <vector>

#include "core/ops/plan.h"
#include "reference/planner.h"
#include "reference/reference.h"

namespace kvassay::reference {
namespace {

int64_t expected_token(const PlanArgs& args, Planner& planner, int64_t request, int64_t position) {
  if (!args.req_to_verify_expected_tokens || !args.req_to_verify_expected_tokens_valid_lens) {
    return -1;
  }
  // A sum that wraps is negative, and so lies outside the valid length just as the true sum does.
  const int64_t column = wrapping_sum(position, args.kv_token_id_vs_position_offset);
  if (!within(column, vector<int64_t>(*args.req_to_verify_expected_tokens_valid_lens)(request))) {
    return -1;
  }
  return planner.cell(*args.req_to_verify_expected_tokens, planner.request(request).row, column);
}

void write_entries(const PlanArgs& args, Planner& planner) {
  auto slots = vector<int64_t>(args.verify_plan.verify_slot_indices);
  auto tokens = vector<int64_t>(args.verify_plan.verify_expected_tokens);
  auto positions = vector<int64_t>(args.verify_plan.verify_expected_positions);
  auto previous_slots = vector<int64_t>(args.verify_plan.verify_prev_slot_indices);

  int64_t entry = 0;
  for (int64_t index = 0; index < planner.batch_size(); ++index) {
    const Planner::Request request = planner.request(index);
    for (int64_t position = request.start; position < request.prefix; ++position, ++entry) {
      slots(entry) = planner.slot(request.row, position);
      tokens(entry) = expected_token(args, planner, index, position);
      positions(entry) = position;
      previous_slots(entry) = position == 0 ? -1 : planner.slot(request.row, position - 1);
    }
  }
}

}  // namespace

Outcome plan(const PlanArgs& args) {
  check(args);
  Planner planner(args.batch);
  std::vector<int64_t> scratch(planner.batch_size() + 1);
  vector<int64_t>(args.write_plan.write_offsets).setZero();
  planner.write_offsets({
      .batch = args.batch,
      .verify_capacity = args.verify_capacity,
      .out_verify_offsets_scratch =
          Tensor::contiguous(scratch.data(), DType::kInt64, {std::ssize(scratch)}),
      .out_write_offsets = args.write_plan.write_offsets,
      .out_write_seed_slot_indices = args.write_plan.write_seed_slot_indices,
      .out_verify_num_valid = args.verify_plan.verify_num_valid,
      .out_verify_enable = args.verify_plan.enable,
      .out_write_num_valid_reqs = args.write_plan.write_num_valid_reqs,
  });
  if (scalar<int32_t>(args.verify_plan.enable) != 0) write_entries(args, planner);
  return finish({.bad_data = planner.saw_bad_data()}, args.status);
}

}  // namespace kvassay::reference
