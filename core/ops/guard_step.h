#pragma once

#include <optional>
#include <vector>

#include "core/ops/canary.h"
#include "core/ops/plan_batch.h"
#include "core/rules.h"

namespace kvassay {

// A violation's eight columns, and then its request's row, its step, the expected position, and the
// stored and the present KV hash.
inline constexpr int64_t kGuardViolationFields = kViolationFields + 5;
inline constexpr int64_t kMaxGuardContext = 1 << 27;

enum class GuardLaunch : uint8_t { kHead, kTail, kSweep };

// A violation's kernel_kind, and the index of a launch's counters.
constexpr int launch_tag(bool is_swa, GuardLaunch launch, bool is_v) {
  return (is_swa ? 6 : 0) + 2 * static_cast<int>(launch) + (is_v ? 1 : 0);
}

// What the guard does for one group in one step: `plan`, then `verify` and `write` on each head
// buffer, and then on each tail buffer with its KV sources.
struct GuardStepArgs {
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
  std::vector<RealKvSource> real_kv_sources = {};  // K's, and then V's.
  int64_t v_sources = 0;
  RealKvHashMode real_kv_hash_mode = RealKvHashMode::kNone;
};

template <>
const RuleSet<GuardStepArgs>& rules_of();

}  // namespace kvassay
