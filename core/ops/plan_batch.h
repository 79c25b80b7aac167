#pragma once

#include <cstdint>
#include <optional>

#include "core/fields.h"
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

void fields(PlanBatch& batch, auto& field) {
  field("req_pool_indices", batch.req_pool_indices, sized("requests"));
  field("prefix_lens", batch.prefix_lens);
  field("extend_seq_lens", batch.extend_seq_lens);
  field("req_to_token", batch.req_to_token, kSlotTablePool);
  field("swa_window_size", batch.swa_window_size, kDefaulted);
  field("full_to_swa_index_mapping", batch.full_to_swa_index_mapping);
}

}  // namespace kvassay
