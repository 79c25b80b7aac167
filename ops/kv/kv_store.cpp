#include "ops/kv/kv_store.h"

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"

namespace kvassay::ops {

void KvStoreOp::complete(Case& call, Draw& draw) {
  const DType dtype = call.tensor("k").dtype;
  const bool is_wide_float = is_float(dtype) && element_bytes(dtype) > 1;
  const DType stored = is_wide_float ? draw.dtype({dtype, DType::kFloat8E4m3fn}) : dtype;
  const bool has_packs = draw.one_in(2) && draw.scale() != Scale::kVast;
  for (const std::string side : {"k", "v"}) {
    if (has_packs) pack_rows(call, {side, side + "_cache"}, side + "_width", draw);
    add_non_finite(call.tensor(side), draw);
    mark_unwritten(call.tensor(side + "_cache"), stored);
    if (stored == dtype || draw.one_in(3)) continue;
    const auto scale = draw.pick<double>({1, 0.5, 0.013, 3.7, 90});
    call.set(side + "_scale", real_tensor(DType::kFloat32, {1}, [&](int64_t) { return scale; }));
  }
  TensorData& slots = call.tensor("indices");
  vary_padding(slots, draw);
  const int64_t reserved = draw.pick({0, 0, -1, draw.below(call.tensor("k_cache").length())});
  call.set("reserved_skip_index", reserved);
  // A large call pads only with negative slots, so that it skips the same tokens after a far lead
  // has moved its slots.
  const bool is_large = draw.scale() == Scale::kVast;
  const bool pads_with_reserved = !is_large && draw.one_in(2);
  for (int64_t token = 0; token < slots.length(); ++token) {
    const int64_t slot = slots.get(token);
    if (is_large && (slot == 0 || slot == reserved)) slots.set(token, -1);
    if (pads_with_reserved && slot < 0) slots.set(token, reserved);
  }
}

void KvStoreOp::make_giant(Case& call, Draw& draw) {
  const Integers shape = draw_giant_shape(2, draw);
  for (const std::string side : {"k", "v"}) {
    call.set(side, TensorData::sparse_zeros(DType::kFloat16, shape));
    call.set(side + "_cache", TensorData::sparse_zeros(DType::kFloat16, {1, shape[1]}));
  }
  call.set("indices", TensorData::sparse_zeros(DType::kInt32, {shape[0]}));
  call.set("reserved_skip_index", int64_t{-1});
}

Work KvStoreOp::work(const Case& call) {
  const TensorData& k = call.tensor("k");
  const int64_t elements = k.length() * (k.row_count() + call.tensor("v").row_count());
  return {.device_bytes =
              elements * (element_bytes(k.dtype) + element_bytes(call.tensor("k_cache").dtype))};
}

}  // namespace kvassay::ops
