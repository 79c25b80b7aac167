#pragma once

#include "ops/canary/plan_fields.h"
#include "ops/descriptor.h"

namespace kvassay::harness {

struct PlanOp : DescriptorDefaults {
  using Args = PlanArgs;
  static constexpr std::string_view kName = "plan";
  static constexpr std::string_view kSummary = "lists the slots that a batch verifies and writes";

  static void fields(Args& args, auto& field) {
    harness::fields(args.batch, field);
    field("verify_capacity", args.verify_capacity);
    field("req_to_verify_expected_tokens", args.req_to_verify_expected_tokens);
    field("req_to_verify_expected_tokens_valid_lens",
          args.req_to_verify_expected_tokens_valid_lens);
    field("kv_token_id_vs_position_offset", args.kv_token_id_vs_position_offset, kDefaulted);
    harness::fields(args.verify_plan, field, kOutput);
    harness::fields(args.write_plan, field, kOutput);
    field("status", args.status, kOutput);
    field("limits", args.limits);
  }

  static void generate(Case& call, Draw& draw);
  static void spoil(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static ByName<Integers> spare_rows(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::plan(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = plan(args, with_promised_workspace(options, args.batch)).variant;
  }
};

}  // namespace kvassay::harness
