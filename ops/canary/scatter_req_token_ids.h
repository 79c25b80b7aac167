#pragma once

#include "core/ops/scatter_req_token_ids.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct ScatterOp : DescriptorDefaults {
  using Args = ScatterArgs;
  static constexpr std::string_view kSummary = "copies each request's tokens to its row of a pool";

  static void generate(Case& call, Draw& draw);
  static Spec spec();
  static void complete(Case& call, Draw& draw);
  static void corrupt_indices(Case& call, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static std::vector<Range> allowed_races(const Args& args);
  static void reconcile(const Sides<Args>& sides, MemoryComparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::scatter_req_token_ids(args);
  }
};

}  // namespace kvassay::ops
