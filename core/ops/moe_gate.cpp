#include "core/ops/moe_gate.h"

#include "core/tensor_rules.h"

namespace kvassay {

template <>
const RuleSet& rules_of<MoeGateArgs>() {
  static const RuleSet all = [] {
    using Args = MoeGateArgs;
    using Arg = Operand<Args>;
    TensorRules<Args> rules("moe_gate", "");
    const Arg scores = Arg::of("scores", &Args::scores);
    const Arg bias = Arg::of("bias", &Args::bias);
    const Arg topk_weights = Arg::of("topk_weights", &Args::topk_weights);
    const Arg topk_ids = Arg::of("topk_ids", &Args::topk_ids);
    const Arg count = Arg::of("num_token_non_padded", &Args::num_token_non_padded);

    constexpr ErrorKind kAssert = ErrorKind::kAssertionError;
    rules.add(
        "scoring_func.range",
        "Unknown scoring_func '{f}', must be one of ['sigmoid', 'sqrtsoftplus', 'softmax']",
        [](const Args& args) {
          return broken_if(
              args.scoring_func < Scoring::kSigmoid || args.scoring_func > Scoring::kSoftmax,
              static_cast<int64_t>(args.scoring_func));
        },
        kAssert);
    const auto floats_of_rank = [&](const Arg& arg, int rank) {
      rules.on(
          arg, "dtype", "{name} must be float32/float16/bfloat16",
          [](const Tensor& got, const Args&) { return broken_if(!is_model_dtype(got.dtype)); },
          kAssert);
      rules.rank(arg, rank, "{name} must be " + to_text(rank) + "D", kAssert);
    };
    floats_of_rank(scores, 2);
    rules.add(
        "bias.required", "bias is required for non-softmax routing",
        [](const Args& args) {
          return broken_if(!args.bias && args.scoring_func != Scoring::kSoftmax);
        },
        kAssert);
    floats_of_rank(bias, 1);
    rules.on(
        bias, "length", "scores and bias must have same num_experts",
        [](const Tensor& got, const Args& args) {
          return broken_if(got.shape[0] != args.scores.shape[1]);
        },
        kAssert);
    rules.add(
        "topk.shared", "topk must be > num_fused_shared_experts",
        [](const Args& args) { return broken_if(args.topk <= args.num_fused_shared_experts); },
        kAssert);
    rules.add(
        "num_expert_group.divides", "num_experts must be divisible by group count",
        [](const Args& args) {
          return broken_if(args.num_expert_group > 1 &&
                           args.scores.shape[1] % args.num_expert_group != 0);
        },
        kAssert);
    rules.add(
        "topk_group.range", "invalid topk_group",
        [](const Args& args) {
          return broken_if(args.num_expert_group > 1 &&
                           (args.topk_group < 1 || args.topk_group > args.num_expert_group));
        },
        kAssert);
    rules.on(count, "shape", "{name} must be a single-element tensor, got shape {shape}",
             [](const Tensor& got, const Args&) {
               return broken_if(got.element_count() != 1, got.extents());
             });
    rules.on(
        count, "type", "{name} must be an integer tensor, got {dtype}",
        [](const Tensor& got, const Args&) { return broken_if(is_float(got.dtype), got.dtype); },
        ErrorKind::kTypeError);
    rules.on(count, "device", "{name} and x must be on the same device",
             [](const Tensor& got, const Args& args) {
               return broken_if(got.device != args.scores.device);
             });

    rules.worded_with("moe_gate: ");
    rules.in_range("num_fused_shared_experts", &Args::num_fused_shared_experts, 0,
                   kMostChosenExperts);
    rules.in_range("topk", &Args::topk, 1, kMostChosenExperts);
    rules.in_range("num_expert_group", &Args::num_expert_group, 1, kMostExpertGroups);
    rules.add("topk.experts",
              "moe_gate: a token cannot choose {k} of the {n} experts that compete, or there are "
              "more than 16777216 experts",
              [](const Args& args) {
                const int64_t competing =
                    args.scores.shape[1] / args.num_expert_group * args.kept_groups();
                return broken_if(args.routed() > competing || args.scores.shape[1] > kMostExperts,
                                 args.routed(), competing);
              });
    rules.finite("routed_scaling_factor", &Args::routed_scaling_factor, "positive",
                 [](float factor) { return factor > 0; });
    rules.finite("moe_softcapping", &Args::moe_softcapping, "not negative",
                 [](float cap) { return cap >= 0; });
    for (const Arg& arg : {topk_weights, topk_ids})
      rules.shape(arg,
                  [](const Args& args) { return std::array{args.scores.shape[0], args.topk}; });
    rules.dtype(topk_weights, DType::kFloat32);
    rules.dtype(topk_ids, DType::kInt32);
    rules.safe_on_one_gpu({scores, {scores, bias, count}, {topk_weights, topk_ids}});
    return rules;
  }();
  return all;
}

template void check(const MoeGateArgs& args);

}  // namespace kvassay
