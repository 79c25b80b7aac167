#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/fields.h"
#include "core/integer_list.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

inline constexpr int64_t kMaxHeadSize = 576;

// softmax(scale * q k^T) v within each packed sequence. Every tensor may have any strides.
struct AttentionVarlenArgs {
  static constexpr std::string_view kOp = "attention_varlen";

  Tensor q;                                           // float16, bfloat16 or float32 [Tq, H, D]
  Tensor k;                                           // [Tk, Hk, D]
  Tensor v;                                           // [Tk, Hk, Dv]
  std::optional<Tensor> cu_seqlens_q = std::nullopt;  // int32 or int64 [batch + 1]; required
  std::optional<Tensor> cu_seqlens_k = std::nullopt;
  // Host copies of the boundaries. With both, the call can check them without waiting for the
  // device.
  std::optional<std::vector<int64_t>> cu_seqlens_q_host = std::nullopt;
  std::optional<std::vector<int64_t>> cu_seqlens_k_host = std::nullopt;
  std::optional<double> softmax_scale = std::nullopt;  // D^-0.5 if unset
  bool causal = false;       // Query i of m sees the keys j <= i + n - m of n.
  bool allow_empty = false;  // A sequence may have queries but no keys, or keys but no queries.
  Tensor out;                // The result: [Tq, H, Dv] in q's dtype
  std::optional<Tensor> lse = std::nullopt;     // float32 [H, Tq], if wanted
  std::optional<Tensor> status = std::nullopt;  // int32 [1]; may be set if a host copy is wrong
  // Makes a sequence's result bitwise independent of the rest of its batch.
  bool invariant = false;
};

void fields(AttentionVarlenArgs& args, auto& field) {
  constexpr Traits kBoundaries{.has_several_dtypes = true, .is_read_by_rules = true};
  bool wants_lse = false;  // Never read: the op writes lse if it is given that tensor.
  field("q", args.q, sized("queries,heads,head_dim", kAnyDtype));
  field("k", args.k, sized("keys,kv_heads"));
  field("v", args.v, sized(",,value_dim"));
  field("cu_seqlens_q", args.cu_seqlens_q, kBoundaries);
  field("cu_seqlens_k", args.cu_seqlens_k, kBoundaries);
  field("cu_seqlens_q_host", args.cu_seqlens_q_host, kHint);
  field("cu_seqlens_k_host", args.cu_seqlens_k_host, kHint);
  field("softmax_scale", args.softmax_scale);
  field("return_softmax_lse", wants_lse, kDefaulted);
  field("causal", args.causal, kDefaulted);
  field("allow_empty", args.allow_empty, kDefaulted);
  field("invariant", args.invariant, kDefaulted);
  field("out", args.out, as_result("token,head,dim"));
  field("lse", args.lse, as_result("head,token"));
  field("status", args.status, kOutput);
}

template <>
const RuleSet& rules_of<AttentionVarlenArgs>();

// check() sees the boundaries only through their host copies. This function first reads any
// boundaries that have no host copy.
void read_boundaries_and_check(const AttentionVarlenArgs& args, const ReadIntegers& read);

}  // namespace kvassay
