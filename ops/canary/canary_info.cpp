#include "ops/canary/canary_info.h"

#include "harness/generation/tensors.h"
#include "harness/generation/views.h"

namespace kvassay::ops {

void CanaryInfoOp::complete(Case& call, Draw& draw) {
  // Explicit strides keep the generator from drawing others.
  explicit_strides(call.tensor("canary_buf"));
  vary_padding(call.tensor("out_cache_loc"), draw);
}

void CanaryInfoOp::make_giant(Case& call, Draw& draw) {
  const Integers shape = draw_giant_shape(2, draw);
  call.set("canary_buf", TensorData::filled(DType::kUint8, {1, 32}));
  for (const char* name : {"out_cache_loc", "next_token_ids", "out"})
    call.set(name, TensorData::sparse_zeros(DType::kInt64, shape));
  for (const char* name : {"temperatures", "top_ps", "min_ps"})
    call.set(name, TensorData::sparse_zeros(DType::kFloat32, {shape[0]}));
  call.set("top_ks", TensorData::sparse_zeros(DType::kInt32, {shape[0]}));
}

void CanaryInfoOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  add_results(call);
  stretch(call, {"out_cache_loc", "next_token_ids", "accept_lens", "temperatures", "top_ks", "out"},
          address_space, draw);
}

}  // namespace kvassay::ops
