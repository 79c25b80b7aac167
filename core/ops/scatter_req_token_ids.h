#pragma once

#include <optional>

#include "core/ops/batch_limits.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// Copies each request's tokens, cut to the row and narrowed to 32 bits, to the start of its row.
struct ScatterArgs {
  Tensor flat_in;                               // int64 [total]
  Tensor offsets;                               // int64 [bs + 1], from 0 to total, never decreasing
  Tensor req_pool_indices;                      // int64 [bs]
  Tensor pool_out;                              // int32 [rows, cols]
  std::optional<Tensor> status = std::nullopt;  // int32 [1], set to 1 on bad data
  Limits limits = Limits::kDefault;
};

template <>
const RuleSet<ScatterArgs>& rules_of();

}  // namespace kvassay
