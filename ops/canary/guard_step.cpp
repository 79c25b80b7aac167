#include "ops/canary/guard_step.h"

#include <algorithm>
#include <set>

#include "harness/judging/memory_comparison.h"
#include "ops/canary/canary_context.h"
#include "ops/canary/violations.h"
#include "ops/common/cells.h"
#include "reference/guard_violations.h"

namespace kvassay::ops {
namespace {

using reference::GuardViolation;

// A launch may report its violations in any order, and if the ring overflows, any of them may be
// the ones that fit.
void reconcile_ring(const Sides<GuardStepArgs>& sides, MemoryComparison& comparison) {
  const auto& due = std::any_cast<const reference::GuardViolations&>(sides.outcome.details);
  std::multiset<GuardViolation> missing(due.begin(), due.end());
  const int64_t capacity = sides.before.violation_ring.shape[0];
  const int64_t first = cell(sides.before.violation_count);
  for (int64_t row = first; row >= 0 && row < capacity && !missing.empty(); ++row) {
    GuardViolation got{};
    std::copy_n(&cell(sides.actual.violation_ring, row, 0), got.size(), got.begin());
    const auto match = missing.find(got);
    if (match == missing.end()) {
      return comparison.fail("a wrong row in violation_ring",
                             describe_stranger(got, missing, kGuardViolationWords));
    }
    missing.erase(match);
    std::ranges::copy(got, &cell(sides.expected.violation_ring, row, 0));
  }
}

}  // namespace

Work GuardStepOp::work(const Case& call) {
  const int64_t halves = call.has("v_head") ? 2 : 1;
  const int64_t window = call.integer("swa_window_size");
  const Work hashed = slot_work(call);
  const int64_t slot_bytes = hashed.device_bytes + (2 * halves - 1) * kCanarySlotBytes;
  const int64_t table_bytes = call.has("req_to_verify_expected_tokens") ? 8 : 4;
  Work work{.serial_mixes = hashed.serial_mixes};
  for (int64_t i = 0; i < call.tensor("req_pool_indices").length(); ++i) {
    const int64_t prefix = call.tensor("prefix_lens").get(i);
    const int64_t tokens = call.tensor("extend_seq_lens").get(i);
    work.device_bytes +=
        (window > 0 ? std::min(prefix, window) : prefix) * (slot_bytes + table_bytes) +
        tokens * (slot_bytes + 24);
    work.serial_mixes = std::max(work.serial_mixes, 3 * tokens);
  }
  return work;
}

void GuardStepOp::reconcile(const Sides<Args>& sides, MemoryComparison& comparison) {
  comparison.require_equal("kernel_run_counter");
  comparison.require_equal("slot_run_counter");
  if (sides.outcome.bad_data) return;
  // Compare the buffers first, since a wrong slot would explain a wrong violation.
  for (const char* name : kGuardBuffers) {
    if (comparison.before().has_tensor(name)) comparison.require_equal(name);
  }
  comparison.require_equal("violation_count");
  reconcile_ring(sides, comparison);
}

std::vector<Dimension> GuardStepOp::dimensions(const Case& call) {
  const std::string mapping = "full_to_swa_index_mapping";
  const std::string known = "req_to_verify_expected_tokens";
  const std::vector<std::string> full_slots{"req_to_token", "out_cache_loc"};
  return with_source_dimensions(
      call,
      {{.axes = {{"req_pool_indices"}, {"prefix_lens"}, {"extend_seq_lens"}}},
       {.axes = {{"input_ids"},
                 {"positions"},
                 {"out_cache_loc"},
                 {"expected_input_tokens"},
                 {"expected_input_positions"}},
        .places = {"extend_seq_lens"}},
       {.axes = {{"req_to_token"}, {known}}, .places = {"req_pool_indices"}},
       {.axes = {{"req_to_token", 1}, {known, 1}}, .places = {"prefix_lens"}},
       {.axes = {{mapping}}, .places = full_slots}},
      {.axes = {{"k_head"}, {"k_tail"}, {"v_head"}, {"v_tail"}},
       .places = call.has(mapping) ? std::vector{mapping} : full_slots},
      {{.axes = {{"violation_ring"}}, .places = {"violation_count"}}});
}

std::vector<Case> GuardStepOp::simpler_calls(const Case& call) {
  std::vector<Case> calls = with_simpler_sources(call);
  for (const auto& names :
       std::vector<std::vector<const char*>>{{"v_head", "v_tail", "v_sources"},
                                             {"expected_input_tokens", "expected_input_positions"},
                                             {"full_to_swa_index_mapping", "swa_window_size"}}) {
    Case& simpler = calls.emplace_back(call);
    for (const char* name : names) simpler.erase(name);
  }
  return calls;
}

}  // namespace kvassay::ops
