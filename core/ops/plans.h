// What `plan` produces for `verify` and `write`.
#pragma once

#include <vector>

#include "core/allocator.h"
#include "core/fields.h"
#include "core/tensor.h"

namespace kvassay {

struct VerifyPlan {
  Tensor verify_slot_indices;        // int64 [capacity]; an entry with slot 0 is skipped
  Tensor verify_expected_tokens;     // int64 [capacity]; -1 is unchecked
  Tensor verify_expected_positions;  // int64 [capacity]
  Tensor verify_prev_slot_indices;   // int64 [capacity]; negative starts a chain, 0 is unchecked
  Tensor verify_num_valid;           // int32 [1]
  Tensor enable;                     // int32 [1]; 0 after an overflow
};

struct WritePlan {
  Tensor write_offsets;            // int64 [capacity + 1]
  Tensor write_seed_slot_indices;  // int64 [capacity]; negative starts a chain
  Tensor write_num_valid_reqs;     // int32 [1]
};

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

// The tensors of a plan that has just been allocated. Only `enable` has a defined value by then.
template <class Plan>
std::vector<ReturnedTensor> tensors_of_new_plan(Plan plan) {
  std::vector<ReturnedTensor> tensors;
  auto add = [&](std::string_view name, const Tensor& tensor, const Traits& /*traits*/) {
    tensors.push_back({name, tensor, /*has_values=*/name == "enable"});
  };
  fields(plan, add, {});
  return tensors;
}

}  // namespace kvassay
