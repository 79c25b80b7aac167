#pragma once

#include <optional>

#include "core/ops/batch_limits.h"
#include "core/ops/plan_batch.h"
#include "core/ops/plans.h"
#include "core/rules.h"

namespace kvassay {

// Turns a batch into the slots that `verify` checks and the chains that `write` extends.
struct PlanArgs {
  PlanBatch batch;
  int64_t verify_capacity = 0;
  VerifyPlan verify_plan;
  WritePlan write_plan;
  std::optional<Tensor> req_to_verify_expected_tokens = std::nullopt;  // int32 [rows', cols']
  std::optional<Tensor> req_to_verify_expected_tokens_valid_lens = std::nullopt;  // int64 [bs]
  int64_t kv_token_id_vs_position_offset = 0;
  std::optional<Tensor> status = std::nullopt;  // int32 [1], set to 1 on bad data
  Limits limits = Limits::kDefault;
};

template <>
const RuleSet<PlanArgs>& rules_of();

}  // namespace kvassay
