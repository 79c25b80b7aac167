#pragma once

#include <array>

#include "core/ops/guard_step.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

inline constexpr std::array kGuardBuffers{"k_head", "k_tail", "v_head", "v_tail"};

struct GuardStepOp : DescriptorDefaults {
  using Args = GuardStepArgs;
  static constexpr std::string_view kSummary =
      "plans, verifies and writes a whole step in two launches";

  static void generate(Case& call, Draw& draw);
  static void corrupt_indices(Case& call, Draw& draw);
  static void add_far_offsets(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);

  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static int64_t most_rows_used(const Case& call, std::string_view tensor);
  static std::vector<Case> simpler_calls(const Case& call);
  static void reconcile(const Sides<Args>& sides, MemoryComparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::guard_step(args);
  }
};

}  // namespace kvassay::ops
