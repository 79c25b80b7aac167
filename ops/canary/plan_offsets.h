#pragma once

#include "core/ops/plan_offsets.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct PlanOffsetsOp : DescriptorDefaults {
  using Args = PlanOffsetsArgs;
  static constexpr std::string_view kSummary = "the first stage of plan: running sums and seeds";
  static constexpr int kFuzzWeight = 8;

  static void generate(Case& call, Draw& draw);
  static void corrupt_indices(Case& call, Draw& draw);
  static void add_far_offsets(Case& call, int64_t address_space, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static ByName<Integers> spare_rows(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::plan_offsets(args);
  }
};

}  // namespace kvassay::ops
