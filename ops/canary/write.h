#pragma once

#include "ops/canary/canary_fields.h"
#include "ops/canary/plan_fields.h"
#include "ops/descriptor.h"

namespace kvassay::harness {

struct WriteOp : DescriptorDefaults {
  using Args = WriteArgs;
  static constexpr std::string_view kName = "write";
  static constexpr std::string_view kSummary = "extends each request's hash chain in its new slots";

  static void fields(Args& args, auto& field) {
    harness::fields(args.context, field, /*writes_buffer=*/true);
    harness::fields(args.plan, field, {});
    field("enable_chain_position_assert", args.enable_chain_position_assert);
    field("input_ids", args.input_ids, sized("tokens"));
    field("positions", args.positions);
    field("out_cache_loc", args.out_cache_loc);
    field("enable_write_input_assert", args.enable_write_input_assert, kDefaulted);
    field("expected_input_tokens", args.expected_input_tokens);
    field("expected_input_positions", args.expected_input_positions);
    field("status", args.status, kOutput);
    field("limits", args.limits);
  }

  static void generate(Case& call, Draw& draw);
  static void spoil(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);

  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static std::vector<Case> simpler_calls(const Case& call);
  static std::vector<Range> contested(const Args& args);
  static void reconcile(const Sides<Args>& sides, Comparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::write(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = write(args, options).variant;
  }
};

}  // namespace kvassay::harness
