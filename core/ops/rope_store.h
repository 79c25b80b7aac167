#pragma once

#include <cstdint>
#include <optional>

#include "core/fields.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

inline constexpr int64_t kMostRotatedHeads = 1 << 24;  // For q and k together.
inline constexpr int64_t kMostRotatedHeadSize = 1 << 24;

// Rotates q and k in place, and then puts each token's k and v into its slot. Every tensor may have
// any strides.
struct RopeStoreArgs {
  static constexpr std::string_view kOp = "rope_store";

  // How many elements at the start of each head are rotated.
  int64_t rotated_dims() const {
    return cos_sin_cache ? cos_sin_cache->shape[1] : rotary_dim.value_or(q.shape[2]);
  }

  Tensor q;  // float16, bfloat16 or float32 [tokens, heads, head_dim]
  Tensor k;  // [tokens, kv_heads, head_dim]
  Tensor v;
  Tensor positions;  // int32 or int64 [tokens]
  Tensor slots;      // int32 or int64 [tokens]; a negative slot is not stored
  Tensor k_pool;     // [slots, kv_heads, head_dim]
  Tensor v_pool;
  // The angles come from a table, whose float32 rows hold cosines and then sines, or from a base.
  std::optional<Tensor> cos_sin_cache = {};
  std::optional<double> rope_base = {};
  std::optional<int64_t> rotary_dim = {};
  // Pairs element 2i with 2i + 1, instead of pairing the two halves as NeoX does.
  bool interleaved = false;
  // A caller may state these sizes, and the shapes are then checked against them.
  std::optional<int64_t> head_dim = {};
  std::optional<int64_t> num_qo_heads = {};
  std::optional<int64_t> num_kv_heads = {};
  std::optional<Tensor> status = {};
};

void fields(RopeStoreArgs& args, auto& field) {
  constexpr Traits kCache{.is_output = true, .is_pool = true, .axes = "slot,head,dim"};
  field("q", args.q,
        sized("tokens,heads,dim",
              {.is_output = true, .has_several_dtypes = true, .axes = "token,head,dim"}));
  field("k", args.k, sized(",kv_heads", {.is_output = true, .axes = "token,head,dim"}));
  field("v", args.v);
  field("positions", args.positions, kAnyDtype);
  field("slots", args.slots, kAnyDtype);
  field("k_pool", args.k_pool, kCache);
  field("v_pool", args.v_pool, kCache);
  field("cos_sin_cache", args.cos_sin_cache, sized(",rotated", kPool));
  field("rope_base", args.rope_base);
  field("rotary_dim", args.rotary_dim);
  field("interleaved", args.interleaved, kDefaulted);
  field("head_dim", args.head_dim, kHint);
  field("num_qo_heads", args.num_qo_heads, kHint);
  field("num_kv_heads", args.num_kv_heads, kHint);
  field("status", args.status, kOutput);
}

template <>
const RuleSet& rules_of<RopeStoreArgs>();

}  // namespace kvassay
