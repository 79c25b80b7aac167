#pragma once

#include "core/ops/topk_capture.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct TopkCaptureOp : DescriptorDefaults {
  using Args = TopkCaptureArgs;
  static constexpr std::string_view kSummary = "keeps one layer's top-k indices on the device";
  static constexpr int kFuzzWeight = 4;

  static Spec spec();
  static void complete(Case& call, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::topk_capture(args);
  }
};

}  // namespace kvassay::ops
