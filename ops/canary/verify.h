#pragma once

#include "ops/canary/canary_fields.h"
#include "ops/canary/plan_fields.h"
#include "ops/descriptor.h"

namespace kvassay::harness {

struct VerifyOp : DescriptorDefaults {
  using Args = VerifyArgs;
  static constexpr std::string_view kName = "verify";
  static constexpr std::string_view kSummary = "checks canary slots, and records each violation";

  static void fields(Args& args, auto& field) {
    harness::fields(args.context, field, /*writes_buffer=*/false);
    harness::fields(args.plan, field, {});
    field("check_verify_expected_token", args.check_verify_expected_token, kDefaulted);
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
  static void reconcile(const Sides<Args>& sides, Comparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::verify(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = verify(args, options).variant;
  }
};

}  // namespace kvassay::harness
