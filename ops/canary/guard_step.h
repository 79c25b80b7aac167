#pragma once

#include <array>

#include "ops/canary/plan_fields.h"
#include "ops/descriptor.h"

namespace kvassay::harness {

inline constexpr std::array kGuardBuffers{"k_head", "k_tail", "v_head", "v_tail"};

struct GuardStepOp : DescriptorDefaults {
  using Args = GuardStepArgs;
  static constexpr std::string_view kName = "guard_step";
  static constexpr std::string_view kSummary =
      "plans, verifies and writes a whole step in two launches";
  static constexpr std::string_view kColumns =
      "kernel_kind,slot,position,stored_token,expected_token,stored_hash,aux,reasons,request,step,"
      "expected_position,stored_kv_hash,kv_hash";

  static void fields(Args& args, auto& field) {
    constexpr Traits kBuffer{.is_output = true,
                             .alignment = 16,
                             .axes = "slot,word",
                             .words = "token,position,prev_hash,real_kv_hash"};
    harness::fields(args.batch, field);
    field("input_ids", args.input_ids, sized("tokens"));
    field("positions", args.positions);
    field("out_cache_loc", args.out_cache_loc);
    field("k_head", args.k_head, kBuffer);
    field("k_tail", args.k_tail, kBuffer);
    field("v_head", args.v_head, kBuffer);
    field("v_tail", args.v_tail, kBuffer);
    field("violation_ring", args.violation_ring,
          {.is_output = true, .rows_are_unordered = true, .axes = "row", .words = kColumns});
    field("violation_count", args.violation_count, kOutput);
    field("slot_run_counter", args.slot_run_counter, kOutput);
    field("kernel_run_counter", args.kernel_run_counter, kOutput);
    field("expected_input_tokens", args.expected_input_tokens);
    field("expected_input_positions", args.expected_input_positions);
    field("req_to_verify_expected_tokens", args.req_to_verify_expected_tokens);
    field("kv_token_id_vs_position_offset", args.kv_token_id_vs_position_offset, kDefaulted);
    field("enable_chain_position_assert", args.enable_chain_position_assert, kDefaulted);
    field("real_kv_sources", args.real_kv_sources);
    field("v_sources", args.v_sources, kDefaulted);
    field("real_kv_hash_mode", args.real_kv_hash_mode, kDefaulted);
  }

  static void generate(Case& call, Draw& draw);
  static void spoil(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);

  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static std::vector<Case> simpler_calls(const Case& call);
  static void reconcile(const Sides<Args>& sides, Comparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::guard_step(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = guard_step(args, options).variant;
  }
};

}  // namespace kvassay::harness
