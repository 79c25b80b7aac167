#pragma once

#include "core/ops/verify.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct VerifyOp : DescriptorDefaults {
  using Args = VerifyArgs;
  static constexpr std::string_view kSummary = "checks canary slots, and records each violation";

  static void generate(Case& call, Draw& draw);
  static void corrupt_indices(Case& call, Draw& draw);
  static void add_far_offsets(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static std::vector<Case> simpler_calls(const Case& call);
  static void reconcile(const Sides<Args>& sides, MemoryComparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::verify(args);
  }
};

}  // namespace kvassay::ops
