#include <algorithm>

#include "core/argument_binder.h"
#include "core/ops/moe_gate.h"
#include "reference/elements.h"
#include "reference/reference.h"
#include "reference/routing.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

bool is_padding(const MoeGateArgs& args, int64_t token) {
  return args.num_token_non_padded && token >= only_integer(*args.num_token_non_padded);
}

std::vector<int64_t> ids_with_shared(const MoeGateArgs& args, std::vector<int64_t> ids) {
  for (int64_t i = 0; i < args.num_fused_shared_experts; ++i)
    ids.push_back(args.scores.shape[1] + i);
  return ids;
}

std::optional<std::string> objection_to_row(const MoeGateArgs& args, int64_t token) {
  const auto row = matrix<int32_t>(args.topk_ids).row(token);
  const Eigen::ArrayXd weights = load_row(part(args.topk_weights, token));
  if (is_padding(args, token)) {
    if ((row == -1).all() && (weights == 0).all()) return std::nullopt;
    return "a row of padding must have ids of -1 and weights of 0";
  }
  const Routing routing(args, token);
  const std::vector<int64_t> ids(row.begin(), row.begin() + args.routed());
  if (auto objection = routing.objection_to(ids)) return objection;
  if (!std::ranges::equal(row, ids_with_shared(args, ids)))
    return "the shared experts have wrong ids";
  const std::vector<Estimate> estimates = routing.weights_of(ids);
  for (int64_t i = 0; i < args.topk; ++i) {
    if (!estimates[i].allows(weights(i)))
      return "weight " + std::to_string(i) + " must be " + std::to_string(estimates[i].exact) +
             ", got " + std::to_string(weights(i));
  }
  return std::nullopt;
}

std::optional<std::string> judge_routing(const NamedCall& call) {
  const auto args = bind_arguments<MoeGateArgs>(call);
  for (int64_t token = 0; token < args.scores.shape[0]; ++token) {
    if (const auto objection = objection_to_row(args, token))
      return "for token " + std::to_string(token) + ", " + *objection;
  }
  return std::nullopt;
}

}  // namespace

Outcome moe_gate(const MoeGateArgs& args) {
  check(args);
  Outcome outcome;
  bool has_near_tie = false;
  for (int64_t token = 0; token < args.scores.shape[0]; ++token) {
    std::vector<int64_t> ids(args.topk, -1);
    std::vector<Estimate> weights(args.topk, {.exact = 0});
    if (!is_padding(args, token)) {
      const Routing routing(args, token);
      has_near_tie |= !routing.is_only_right_choice();
      ids = ids_with_shared(args, routing.chosen());
      weights = routing.weights_of(routing.chosen());
    }
    std::ranges::copy(ids, vector<int32_t>(part(args.topk_ids, token)).begin());
    store_row(outcome, "topk_weights", args.topk_weights, token, weights);
  }
  if (!has_near_tie) return outcome;
  // judge_routing checks both results, since the right weights depend on the ids.
  const auto accept = [](const NamedCall&) { return std::optional<std::string>(); };
  return {.judges = {{"topk_ids", judge_routing}, {"topk_weights", accept}}};
}

}  // namespace kvassay::reference
