#pragma once

#include <optional>
#include <vector>

#include "core/fields.h"
#include "core/ops/canary.h"
#include "core/ops/plan_batch.h"
#include "core/rules.h"

namespace kvassay {

// A guard's violation has the eight usual columns and five more: the request's row, the step, the
// expected position, the stored KV hash and the present KV hash.
inline constexpr int64_t kGuardViolationFields = kViolationFields + 5;
inline constexpr std::string_view kGuardViolationWords =
    "kernel_kind,slot,position,stored_token,expected_token,stored_hash,aux,reasons,request,step,"
    "expected_position,stored_kv_hash,kv_hash";
inline constexpr int64_t kMaxGuardContext = 1 << 27;

enum class GuardLaunch : uint8_t { kHead, kTail, kSweep };

// A launch's *tag* is the kernel_kind in its violations, and the index of its counters.
constexpr int launch_tag(bool is_swa, GuardLaunch launch, bool is_v) {
  return (is_swa ? 6 : 0) + 2 * static_cast<int>(launch) + (is_v ? 1 : 0);
}

// What the guard does for one group in one step: `plan`, then `verify` and `write` on each head
// buffer, and then on each tail buffer with its KV sources.
struct GuardStepArgs {
  static constexpr std::string_view kOp = "guard_step";

  PlanBatch batch;
  Tensor input_ids;                             // int64 [tokens]
  Tensor positions;                             // int64 [tokens]
  Tensor out_cache_loc;                         // int64 [tokens], before the mapping
  Tensor k_head;                                // uint8 [slots, 32]
  Tensor k_tail;                                // uint8 [slots, 32]
  Tensor violation_ring;                        // int64 [capacity, 13]
  Tensor violation_count;                       // int64 [1], read as unsigned
  Tensor slot_run_counter;                      // int64 [12], by tag
  Tensor kernel_run_counter;                    // int64 [12], by tag
  std::optional<Tensor> v_head = std::nullopt;  // Both or neither.
  std::optional<Tensor> v_tail = std::nullopt;
  std::optional<Tensor> expected_input_tokens = std::nullopt;  // int64 [tokens]; both or neither
  std::optional<Tensor> expected_input_positions = std::nullopt;
  std::optional<Tensor> req_to_verify_expected_tokens = std::nullopt;  // int32 [rows', cols']
  int64_t kv_token_id_vs_position_offset = 0;
  bool enable_chain_position_assert = false;
  std::vector<RealKvSource> real_kv_sources = {};  // K's sources, followed by V's.
  int64_t v_sources = 0;
  RealKvHashMode real_kv_hash_mode = RealKvHashMode::kNone;
};

void fields(GuardStepArgs& args, auto& field) {
  constexpr Traits kBuffer{.is_output = true,
                           .is_pool = true,
                           .alignment = 16,
                           .axes = "slot,word",
                           .words = "token,position,prev_hash,real_kv_hash"};
  fields(args.batch, field);
  field("input_ids", args.input_ids, sized("tokens"));
  field("positions", args.positions);
  field("out_cache_loc", args.out_cache_loc);
  field("k_head", args.k_head, kBuffer);
  field("k_tail", args.k_tail, kBuffer);
  field("v_head", args.v_head, kBuffer);
  field("v_tail", args.v_tail, kBuffer);
  field("violation_ring", args.violation_ring,
        {.is_output = true,
         .rows_are_unordered = true,
         .axes = "row",
         .words = kGuardViolationWords});
  field("violation_count", args.violation_count, kOutput);
  field("slot_run_counter", args.slot_run_counter, kOutput);
  field("kernel_run_counter", args.kernel_run_counter, kOutput);
  field("expected_input_tokens", args.expected_input_tokens);
  field("expected_input_positions", args.expected_input_positions);
  field("req_to_verify_expected_tokens", args.req_to_verify_expected_tokens, kPool);
  field("kv_token_id_vs_position_offset", args.kv_token_id_vs_position_offset, kDefaulted);
  field("enable_chain_position_assert", args.enable_chain_position_assert, kDefaulted);
  field("real_kv_sources", args.real_kv_sources);
  field("v_sources", args.v_sources, kDefaulted);
  field("real_kv_hash_mode", args.real_kv_hash_mode, kDefaulted);
}

template <>
const RuleSet& rules_of<GuardStepArgs>();

}  // namespace kvassay
