#pragma once

#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// Joins the results of attention over two chunks of the keys. Every tensor may have any strides.
struct AttentionMergeArgs {
  Tensor out_a;  // float16, bfloat16 or float32 [T, H, Dv]
  Tensor lse_a;  // float32 [H, T]; -inf if the query saw no key of the chunk
  Tensor out_b;
  Tensor lse_b;
  Tensor out;  // The results, of the same shapes and dtypes.
  Tensor lse;
};

template <>
const RuleSet<AttentionMergeArgs>& rules_of();

}  // namespace kvassay
