#pragma once

#include "core/ops/canary.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {

inline constexpr std::string_view kViolationWords =
    "kernel_kind,slot,position,stored_token,expected_token,stored_hash,aux,reasons";

void fields(CanaryContext& context, auto& field, bool writes_buffer) {
  field("canary_buf", context.canary_buf,
        {.is_output = writes_buffer,
         .alignment = 8,
         .axes = "slot,word",
         .words = "token,position,prev_hash,real_kv_hash"});
  field("kernel_kind", context.kernel_kind);
  field("violation_ring", context.violation_ring,
        {.is_output = true, .rows_are_unordered = true, .axes = "row", .words = kViolationWords});
  field("violation_write_index", context.violation_write_index, kOutput);
  field("slot_run_counter", context.slot_run_counter, kOutput);
  field("kernel_run_counter", context.kernel_run_counter, kOutput);
  field("real_kv_sources", context.real_kv_sources);
  field("real_kv_hash_mode", context.real_kv_hash_mode, kDefaulted);
}

}  // namespace kvassay::harness
