#pragma once

#include "core/ops/topk_commit.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct TopkCommitOp : DescriptorDefaults {
  using Args = TopkCommitArgs;
  static constexpr std::string_view kSummary =
      "copies a batch's top-k indices to their slots on the host";
  static constexpr int kFuzzWeight = 6;

  static Spec spec();
  static void complete(Case& call, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static std::vector<Range> allowed_races(const Args& args);
  static void corrupt_indices(Case& call, Draw& draw);
  static void reconcile(const Sides<Args>& sides, MemoryComparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::topk_commit(args);
  }
};

}  // namespace kvassay::ops
