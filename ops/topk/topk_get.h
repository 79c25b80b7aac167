#pragma once

#include "core/ops/topk_get.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct TopkGetOp : DescriptorDefaults {
  using Args = TopkGetArgs;
  static constexpr std::string_view kSummary = "gathers a request's top-k indices";
  static constexpr int kFuzzWeight = 6;

  static ByName<TensorData> results(const Case& call);
  static bool can_capture(const Case& /*call*/) { return false; }
  static void check(const Args& args) { check_and_read_slots(args, read_host_integers); }
  static Spec spec();
  static void complete(Case& call, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static void corrupt_indices(Case& call, Draw& draw);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::topk_get(args);
  }
};

}  // namespace kvassay::ops
