// The attention calls that are timed.
#pragma once

#include "bench/workloads.h"

namespace kvassay::bench {

struct HeadShape {
  int64_t heads;
  int64_t kv_heads;
  int64_t size;
  DType dtype = DType::kBfloat16;
  int64_t value_size = size;
};

harness::Case attention_case(const harness::Integers& queries, const harness::Integers& keys,
                             HeadShape shape, bool causal);
std::vector<harness::Case> attention_excerpts(const harness::Case& call, const Cut& cut);

harness::Case merge_case(int64_t tokens, int64_t heads, int64_t size);
std::vector<harness::Case> merge_excerpts(const harness::Case& call, const Cut& cut);

}  // namespace kvassay::bench
