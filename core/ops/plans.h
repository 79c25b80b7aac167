// What `plan` produces for `verify` and `write`.
#pragma once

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

}  // namespace kvassay
