#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/fields.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

enum class Scoring : int64_t { kSigmoid, kSqrtSoftplus, kSoftmax };

inline constexpr std::array<std::string_view, 3> kScoringNames{"sigmoid", "sqrtsoftplus",
                                                               "softmax"};
constexpr Choices choices_of(Scoring /*value*/) {
  return {.names = kScoringNames, .takes_any_index = true};
}

inline constexpr int64_t kMostExpertGroups = 32;
inline constexpr int64_t kMostChosenExperts = 64;
inline constexpr int64_t kMostExperts = 1 << 24;

// Chooses each token's experts, and weighs them. Every tensor may have any strides.
struct MoeGateArgs {
  static constexpr std::string_view kOp = "moe_gate";

  int64_t routed() const { return topk - num_fused_shared_experts; }
  int64_t kept_groups() const { return num_expert_group > 1 ? topk_group : 1; }

  Tensor scores;                    // float16, bfloat16 or float32 [tokens, experts]
  std::optional<Tensor> bias = {};  // Any of those dtypes [experts]. Only a softmax may lack it.
  int64_t topk = 1;                 // Includes the shared experts.
  Scoring scoring_func = Scoring::kSigmoid;
  int64_t num_fused_shared_experts = 0;
  bool renormalize = true;
  double routed_scaling_factor = 1;
  bool apply_routed_scaling_factor_on_output = false;
  double moe_softcapping = 0;  // Caps a softmax's logits. 0 turns that off.
  int64_t num_expert_group = 1;
  int64_t topk_group = 1;
  // One integer: the rows from this index on are padding.
  std::optional<Tensor> num_token_non_padded = {};
  Tensor topk_weights;  // float32 [tokens, topk]
  Tensor topk_ids;      // int32 [tokens, topk]
};

void fields(MoeGateArgs& args, auto& field) {
  field("scores", args.scores, sized("tokens,experts", kAnyDtype));
  field("bias", args.bias, kAnyDtype);
  field("topk", args.topk);
  field("scoring_func", args.scoring_func, kDefaulted);
  field("num_fused_shared_experts", args.num_fused_shared_experts, kDefaulted);
  field("renormalize", args.renormalize);
  field("routed_scaling_factor", args.routed_scaling_factor, kDefaulted);
  field("apply_routed_scaling_factor_on_output", args.apply_routed_scaling_factor_on_output,
        kDefaulted);
  field("moe_softcapping", args.moe_softcapping, kDefaulted);
  field("num_expert_group", args.num_expert_group, kDefaulted);
  field("topk_group", args.topk_group, kDefaulted);
  field("num_token_non_padded", args.num_token_non_padded, kAnyDtype);
  field("topk_weights", args.topk_weights, as_result("token,rank"));
  field("topk_ids", args.topk_ids, as_result("token,rank"));
}

template <>
const RuleSet& rules_of<MoeGateArgs>();

}  // namespace kvassay
