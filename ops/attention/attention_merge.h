#pragma once

#include "ops/descriptor.h"

namespace kvassay::harness {

struct AttentionMergeOp : DescriptorDefaults {
  using Args = AttentionMergeArgs;
  static constexpr std::string_view kName = "attention_merge";
  static constexpr std::string_view kSummary = "joins the attention over two chunks of keys";
  static constexpr int kFuzzWeight = 6;

  static void fields(Args& args, auto& field) {
    field("out_a", args.out_a, sized("queries,heads,value_dim", kAnyDtype));
    field("lse_a", args.lse_a);
    field("out_b", args.out_b);
    field("lse_b", args.lse_b);
    field("out", args.out, result("token,head,dim"));
    field("lse", args.lse, result("head,token"));
  }

  static ByName<TensorData> results(const Case& call);
  static void generate(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);

  static Work work(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::attention_merge(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = attention_merge(args, options).variant;
  }
};

}  // namespace kvassay::harness
