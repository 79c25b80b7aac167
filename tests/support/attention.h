#pragma once

#include "harness/backends/backend.h"
#include "harness/generation/draw.h"

namespace kvassay::testing {

struct AttentionSizes {
  DType dtype;
  harness::Integers queries;
  harness::Integers keys;
  int64_t heads = 2;
  int64_t kv_heads = 1;
  int64_t head_size = 64;
};

// Normal inputs, with the lse and with empty sequences allowed.
harness::Case attention_case(const AttentionSizes& sizes, harness::Draw& draw);

// The call on part of each sequence's keys: from `begins[i]` up to `ends[i]`.
harness::Case with_keys(harness::Case call, const harness::Integers& begins,
                        const harness::Integers& ends);

// The packed call as a paged one, with its pages shuffled and NaN in the slots that are left over.
harness::Case paged_twin(const harness::Case& packed, int64_t page_size, harness::Draw& draw);

struct Evaluation {
  harness::ByName<harness::TensorData> outputs;
  reference::Outcome outcome;
};

Evaluation evaluate(const harness::Case& call, harness::Backend& backend);

}  // namespace kvassay::testing
