#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/integer_list.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

inline constexpr int64_t kMaxHeadSize = 576;

constexpr bool is_attention_dtype(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBfloat16 || dtype == DType::kFloat32;
}

// softmax(scale * q k^T) v within each packed sequence. Every tensor may have any strides.
struct AttentionVarlenArgs {
  Tensor q;                                           // float16, bfloat16 or float32 [Tq, H, D]
  Tensor k;                                           // [Tk, Hk, D]
  Tensor v;                                           // [Tk, Hk, Dv]
  std::optional<Tensor> cu_seqlens_q = std::nullopt;  // int32 or int64 [batch + 1]; required
  std::optional<Tensor> cu_seqlens_k = std::nullopt;
  // With both of these copies, the call need not wait for the device to check the boundaries.
  std::optional<std::vector<int64_t>> cu_seqlens_q_host = std::nullopt;
  std::optional<std::vector<int64_t>> cu_seqlens_k_host = std::nullopt;
  std::optional<double> softmax_scale = std::nullopt;  // D^-0.5 if unset
  bool causal = false;       // Query i of m sees the keys j <= i + n - m of n.
  bool allow_empty = false;  // A sequence may have queries but no keys, or keys but no queries.
  Tensor out;                // The result: [Tq, H, Dv] in q's dtype
  std::optional<Tensor> lse = std::nullopt;     // float32 [H, Tq], if wanted
  std::optional<Tensor> status = std::nullopt;  // int32 [1]; may be set if a host copy is wrong
};

template <>
const RuleSet<AttentionVarlenArgs>& rules_of();

// check() sees the boundaries only through their host copies. This first reads those that are
// absent.
void read_boundaries_and_check(const AttentionVarlenArgs& args, const ReadIntegers& read);

}  // namespace kvassay
