#pragma once

#include "core/ops/attention_merge.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct AttentionMergeOp : DescriptorDefaults {
  using Args = AttentionMergeArgs;
  static constexpr std::string_view kSummary = "joins the attention over two chunks of keys";
  static constexpr int kFuzzWeight = 6;

  static ByName<TensorData> results(const Case& call);
  static Spec spec();
  static void complete(Case& call, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);

  static Work work(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::attention_merge(args);
  }
};

}  // namespace kvassay::ops
