// A case names the tensors of a plan, and of the batch behind it, one by one.
#pragma once

#include "core/ops/plan_batch.h"
#include "core/ops/plans.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {

void fields(PlanBatch& batch, auto& field) {
  field("req_pool_indices", batch.req_pool_indices, sized("requests"));
  field("prefix_lens", batch.prefix_lens);
  field("extend_seq_lens", batch.extend_seq_lens);
  field("req_to_token", batch.req_to_token);
  field("swa_window_size", batch.swa_window_size, kDefaulted);
  field("full_to_swa_index_mapping", batch.full_to_swa_index_mapping);
}

// The library promises that a call like this needs no workspace, so it is given none.
auto with_promised_workspace(auto options, const PlanBatch& batch) {
  if (options.variant.empty() && batch.req_pool_indices.shape[0] <= 1024) options.workspace = {};
  return options;
}

void fields(VerifyPlan& plan, auto& field, const Traits& traits) {
  field("verify_slot_indices", plan.verify_slot_indices, sized("verify_capacity", traits));
  field("verify_expected_tokens", plan.verify_expected_tokens, traits);
  field("verify_expected_positions", plan.verify_expected_positions, traits);
  field("verify_prev_slot_indices", plan.verify_prev_slot_indices, traits);
  field("verify_num_valid", plan.verify_num_valid, traits);
  field("enable", plan.enable, traits);
}

void fields(WritePlan& plan, auto& field, const Traits& traits) {
  field("write_offsets", plan.write_offsets, traits);
  field("write_seed_slot_indices", plan.write_seed_slot_indices,
        sized("write_req_capacity", traits));
  field("write_num_valid_reqs", plan.write_num_valid_reqs, traits);
}

}  // namespace kvassay::harness
