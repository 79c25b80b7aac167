#pragma once

#include "core/ops/moe_gate.h"
#include "ops/common/from_spec.h"

namespace kvassay::ops {

struct MoeGateOp : FromSpec<MoeGateOp, MoeGateArgs, reference::moe_gate> {
  static constexpr std::string_view kSummary =
      "chooses each token's experts in groups, and fills the rows of padding";
  static constexpr std::string_view kSpec = R"({
    "name": "moe_gate",
    "args": [
      {"name": "scores", "is": "In", "shape": "tokens experts",
       "dtypes": ["float32", "bfloat16", "float16"]},
      {"name": "bias", "is": "In", "shape": "experts",
       "dtypes": ["float32", "bfloat16", "float16"]},
      {"name": "topk", "is": "Int", "values": [1, 64]},
      {"name": "scoring_func", "is": "Choice", "values": ["sigmoid", "sqrtsoftplus", "softmax"]},
      {"name": "num_fused_shared_experts", "is": "Choice", "values": [0, 1, 2]},
      {"name": "renormalize", "is": "Choice", "values": [true, false]},
      {"name": "routed_scaling_factor", "is": "Choice", "values": [1.0, 2.5, 0.3]},
      {"name": "apply_routed_scaling_factor_on_output", "is": "Choice", "values": [false, true]},
      {"name": "moe_softcapping", "is": "Choice", "values": [0.0, 2.5, 30.0]},
      {"name": "num_expert_group", "is": "Choice", "values": [1, 2, 3, 4, 8, 17, 32]},
      {"name": "topk_group", "is": "Int", "values": [1, 32]},
      {"name": "topk_weights", "is": "Out", "shape": "tokens topk", "dtypes": ["float32"]},
      {"name": "topk_ids", "is": "Out", "shape": "tokens topk", "dtypes": ["int32"]}],
    "sizes": {"experts": "num_expert_group * group_size",
              "group_size": [1, 2, 4, 7, 8, 12, 16, 20, 32, 33, 64, 160, 256, 384, 896, 1100]},
    "constraints": ["topk > num_fused_shared_experts", "topk_group <= num_expert_group",
                    "topk - num_fused_shared_experts <= topk_group * group_size"]})";

  static void complete(Case& call, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
};

}  // namespace kvassay::ops
