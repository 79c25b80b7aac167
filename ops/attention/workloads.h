// The attention calls that are timed.
#pragma once

#include "harness/specs/workload.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

struct HeadShape {
  int64_t heads;
  int64_t kv_heads;
  int64_t size;
  DType dtype = DType::kBfloat16;
  int64_t value_size = size;
};

Case attention_case(const Integers& queries, const Integers& keys, HeadShape shape, bool causal);
std::vector<Case> attention_excerpts(const Case& call, const Cut& cut);

Case merge_case(int64_t tokens, int64_t heads, int64_t size);
std::vector<Case> merge_excerpts(const Case& call, const Cut& cut);

std::vector<Workload> attention_workloads();
std::vector<Workload> paged_workloads();

}  // namespace kvassay::ops
