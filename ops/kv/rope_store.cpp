#include "ops/kv/rope_store.h"

#include "harness/generation/tensors.h"
#include "harness/generation/views.h"

namespace kvassay::ops {

void RopeStoreOp::complete(Case& call, Draw& draw) {
  const Integers shape = call.tensor("q").shape;
  for (const char* pool : {"k_pool", "v_pool"})
    mark_unwritten(call.tensor(pool), call.tensor(pool).dtype);
  for (const char* heads : {"q", "k", "v"}) add_non_finite(call.tensor(heads), draw);
  vary_padding(call.tensor("slots"), draw);
  if (draw.one_in(2)) {
    call.set("num_qo_heads", shape[1]);
    call.set("num_kv_heads", call.tensor("k").shape[1]);
    call.set("head_dim", shape[2]);
  }
  const int64_t rotated = call.tensor("cos_sin_cache").shape[1];
  // A large call keeps its table, because a far lead needs all of the spec's sizes, and only the
  // table determines some of them.
  const bool has_base = draw.one_in(3) && draw.scale() != Scale::kVast;
  if (draw.one_in(4) || (has_base && rotated != shape[2])) call.set("rotary_dim", rotated);
  if (has_base) {
    call.erase("cos_sin_cache");
    call.set("rope_base", draw.pick<double>({10000, 10000, 5e5, 1e6, 1, 37.5}));
    TensorData& positions = call.tensor("positions");
    const int64_t first = draw.pick({0, 0, 4000, 131000, -9});
    for (int64_t token = 0; token < shape[0]; ++token)
      positions.set(token, positions.get(token) + first);
  }
  if (draw.one_in(3)) return;
  // These layouts suit the packed kernel. An engine's q, k and v are often parts of one tensor's
  // rows.
  for (const char* name : {"q", "k", "v", "k_pool", "v_pool", "cos_sin_cache"}) {
    if (call.has(name)) explicit_strides(call.tensor(name))[0] += draw.pick({0, 0, 8, 64});
  }
}

void RopeStoreOp::corrupt_indices(Case& call, Draw& draw) {
  const bool of_table = draw.one_in(2) && call.has("cos_sin_cache");
  TensorData& indices = call.tensor(of_table ? "positions" : "slots");
  corrupt_values(indices, indices.length(),
                 call.tensor(of_table ? "cos_sin_cache" : "k_pool").length(), draw);
}

// Either the tokens pass 2^31, or the pairs of one token do. The table's zeros rotate all to zero.
void RopeStoreOp::make_giant(Case& call, Draw& draw) {
  const Integers shape = draw.one_in(2) ? Integers{draw_giant_shape(1, draw)[0], 2, 2}
                                        : Integers{1, kMostRotatedHeads - 1, draw.pick({258, 514})};
  const auto zeros = [](const Integers& of) {
    return TensorData::sparse_zeros(DType::kFloat16, of);
  };
  call.set("q", zeros(shape));
  for (const std::string side : {"k", "v"}) {
    call.set(side, zeros({shape[0], 1, shape[2]}));
    call.set(side + "_pool", zeros({1, 1, shape[2]}));
  }
  for (const char* name : {"positions", "slots"})
    call.set(name, TensorData::sparse_zeros(DType::kInt32, {shape[0]}));
  call.set("cos_sin_cache", TensorData::filled(DType::kFloat32, {1, shape[2]}));
  call.set("interleaved", draw.one_in(2));
}

Work RopeStoreOp::work(const Case& call) {
  const TensorData& q = call.tensor("q");
  const int64_t elements = 2 * q.row_count() + 5 * call.tensor("k").row_count();
  return {.device_bytes = q.length() * elements * element_bytes(q.dtype)};
}

}  // namespace kvassay::ops
