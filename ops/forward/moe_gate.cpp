#include "ops/forward/moe_gate.h"

#include "harness/generation/draw.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"

namespace kvassay::ops {

void MoeGateOp::complete(Case& call, Draw& draw) {
  add_non_finite(call.tensor("scores"), draw);
  add_non_finite(call.tensor("bias"), draw);
  if (!draw.one_in(3)) {
    explicit_strides(call.tensor("scores"))[0] += draw.pick({0, 0, 4});
    explicit_strides(call.tensor("bias"));
  }
  const bool is_softmax = call.integer("scoring_func") == static_cast<int64_t>(Scoring::kSoftmax);
  if (draw.one_in(2) && is_softmax) call.erase("bias");
  // A large call gets no count of live rows, because a far lead would renumber its rows.
  if (draw.one_in(3) || draw.scale() == Scale::kVast) return;
  const DType dtype = draw.dtype(
      {DType::kInt32, DType::kInt32, DType::kInt64, DType::kInt16, DType::kUint8, DType::kUint64});
  const int64_t tokens = call.tensor("scores").length();
  const int64_t live = draw.pick(
      {draw.extent(tokens), draw.extent(tokens), tokens, tokens + 1, -1, int64_t{1} << 32});
  call.set("num_token_non_padded",
           TensorData::filled(dtype, Integers(draw.pick({1, 1, 0, 2}), 1), live));
}

void MoeGateOp::make_giant(Case& call, Draw& draw) {
  const int64_t tokens = draw_giant_shape(1, draw)[0];
  const int64_t experts = draw.pick({1, 4});
  call.set("scores", TensorData::sparse_zeros(DType::kFloat32, {tokens, experts}));
  call.set("bias", TensorData::filled(DType::kFloat32, {experts}));
  call.set("topk", int64_t{1});
  call.set("renormalize", true);
  call.set("topk_weights", TensorData::sparse_zeros(DType::kFloat32, {tokens, 1}));
  call.set("topk_ids", TensorData::sparse_zeros(DType::kInt32, {tokens, 1}));
}

}  // namespace kvassay::ops
