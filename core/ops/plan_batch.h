#pragma once

#include <cstdint>
#include <optional>

#include "core/tensor.h"

namespace kvassay {

// The requests that `plan` and `plan_offsets` read.
struct PlanBatch {
  Tensor req_pool_indices;  // int64 [bs]; row 0 is padding
  Tensor prefix_lens;       // int64 [bs]; negative counts as 0
  Tensor extend_seq_lens;   // int64 [bs]; negative counts as 0
  Tensor req_to_token;      // int32 [rows, cols]
  std::optional<Tensor> full_to_swa_index_mapping = std::nullopt;  // int64 [n]
  int64_t swa_window_size = 0;                                     // not positive: no window
};

}  // namespace kvassay
