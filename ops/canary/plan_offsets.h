#pragma once

#include "ops/canary/plan_fields.h"
#include "ops/descriptor.h"

namespace kvassay::harness {

struct PlanOffsetsOp : DescriptorDefaults {
  using Args = PlanOffsetsArgs;
  static constexpr std::string_view kName = "plan_offsets";
  static constexpr std::string_view kSummary = "the first stage of plan: running sums and seeds";
  static constexpr int kFuzzWeight = 8;

  static void fields(Args& args, auto& field) {
    harness::fields(args.batch, field);
    field("verify_capacity", args.verify_capacity);
    field("out_verify_offsets_scratch", args.out_verify_offsets_scratch, kOutput);
    field("out_write_offsets", args.out_write_offsets, kOutput);
    field("out_write_seed_slot_indices", args.out_write_seed_slot_indices,
          sized("write_req_capacity", kOutput));
    field("out_verify_num_valid", args.out_verify_num_valid, kOutput);
    field("out_verify_enable", args.out_verify_enable, kOutput);
    field("out_write_num_valid_reqs", args.out_write_num_valid_reqs, kOutput);
    field("status", args.status, kOutput);
    field("limits", args.limits);
  }

  static void generate(Case& call, Draw& draw);
  static void spoil(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static ByName<Integers> spare_rows(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::plan_offsets(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = plan_offsets(args, with_promised_workspace(options, args.batch)).variant;
  }
};

}  // namespace kvassay::harness
