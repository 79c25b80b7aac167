#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/arithmetic.h"
#include "core/fields.h"
#include "core/ops/attention_varlen.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// Attention of each request's queries over its keys and values in a paged cache. With n keys and m
// queries, query i stands at position i + n - m.
struct AttentionPagedArgs {
  static constexpr std::string_view kOp = "attention_paged";

  std::optional<Tensor> q = std::nullopt;  // [Tq, H, D]; required unless only_qv
  // [pages, page_size, Hk, D]; required unless only_qv
  std::optional<Tensor> k_cache = std::nullopt;
  std::optional<Tensor> v_cache = std::nullopt;  // [pages, page_size, Hk, Dv]; required
  std::optional<Tensor> qv = std::nullopt;       // [Tq, H, Dv]; qv . v is added to each product
  Tensor cache_seqlens;                          // int32 [batch]: each request's number of keys
  // int32 [batch, columns]. Without it, request b has the one page b.
  std::optional<Tensor> page_table = std::nullopt;
  // int32 [batch + 1]. Without it, every request has Tq / batch queries.
  std::optional<Tensor> cu_seqlens_q = std::nullopt;
  std::optional<Tensor> q_descale = std::nullopt;  // Each float32 [batch, Hk]
  std::optional<Tensor> k_descale = std::nullopt;
  std::optional<Tensor> v_descale = std::nullopt;
  std::optional<Tensor> sinks = std::nullopt;  // [H]: the score of one more key, whose value is 0
  std::optional<double> softmax_scale = std::nullopt;  // If unset, product_depth()^-0.5
  std::optional<double> softcap = std::nullopt;  // If positive, a score s becomes c tanh(s / c).
  // How many keys before and after its own position a query sees. -1 means all of them.
  int64_t window_left = -1;
  int64_t window_right = -1;
  bool causal = false;     // Makes window_right 0.
  bool only_qv = false;    // Drops q . k from each product.
  bool invariant = false;  // Makes a request's result bitwise independent of the rest of its batch.
  Tensor out;              // The result: [Tq, H, Dv] in the queries' dtype, or bfloat16 for float8
  std::optional<Tensor> lse = std::nullopt;     // float32 [H, Tq], if wanted
  std::optional<Tensor> status = std::nullopt;  // int32 [1]; set on bad data
};

void fields(AttentionPagedArgs& args, auto& field) {
  constexpr Traits kCache{.has_several_dtypes = true, .is_pool = true};
  bool wants_lse = false;  // Never read: the op writes lse if it is given that tensor.
  field("q", args.q, sized("queries,heads,head_dim", kAnyDtype));
  field("k_cache", args.k_cache, kCache);
  field("v_cache", args.v_cache, sized("pages,page_size,kv_heads,value_dim", kCache));
  field("qv", args.qv, kAnyDtype);
  field("cache_seqlens", args.cache_seqlens, sized("batch"));
  field("page_table", args.page_table);
  field("cu_seqlens_q", args.cu_seqlens_q);
  field("q_descale", args.q_descale);
  field("k_descale", args.k_descale);
  field("v_descale", args.v_descale);
  field("sinks", args.sinks, kAnyDtype);
  field("softmax_scale", args.softmax_scale);
  field("softcap", args.softcap);
  field("window_left", args.window_left, kDefaulted);
  field("window_right", args.window_right, kDefaulted);
  field("return_softmax_lse", wants_lse, kDefaulted);
  field("causal", args.causal, kDefaulted);
  field("only_qv", args.only_qv, kDefaulted);
  field("invariant", args.invariant, kDefaulted);
  field("out", args.out, as_result("token,head,dim"));
  field("lse", args.lse, as_result("head,token"));
  field("status", args.status, kOutput);
}

// The tensor that determines the call's tokens, heads and dtype. It is absent only in an invalid
// call.
inline const std::optional<Tensor>& queries_of(const AttentionPagedArgs& args) {
  return args.only_qv ? args.qv : args.q;
}

// The number of terms in a query's dot product with a key. The tensors must have the right ranks.
inline int64_t product_depth(const AttentionPagedArgs& args) {
  return (args.only_qv ? 0 : args.q->shape[2]) + (args.qv ? args.qv->shape[2] : 0);
}

// The most keys that a request can have. The call must have a v_cache, but may be invalid
// otherwise.
inline int64_t most_request_keys(const AttentionPagedArgs& args) {
  const int64_t columns = args.page_table ? args.page_table->shape[1] : 1;
  const int64_t page_size = args.v_cache->shape[1];
  if (columns < 1 || page_size < 1) return 0;
  return std::min(saturating_multiply(columns, page_size), kInt32Max);
}

constexpr DType paged_result_dtype(DType queries) {
  return queries == DType::kFloat8E4m3fn ? DType::kBfloat16 : queries;
}

template <>
const RuleSet& rules_of<AttentionPagedArgs>();

}  // namespace kvassay
