#pragma once

#include "core/ops/plan.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct PlanOp : DescriptorDefaults {
  using Args = PlanArgs;
  static constexpr std::string_view kSummary = "lists the slots that a batch verifies and writes";

  static void generate(Case& call, Draw& draw);
  static void corrupt_indices(Case& call, Draw& draw);
  static void add_far_offsets(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static ByName<Integers> spare_rows(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::plan(args);
  }
};

}  // namespace kvassay::ops
