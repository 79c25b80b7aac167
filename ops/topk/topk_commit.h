#pragma once

#include "ops/descriptor.h"

namespace kvassay::harness {

struct TopkCommitOp : DescriptorDefaults {
  using Args = TopkCommitArgs;
  static constexpr std::string_view kName = "topk_commit";
  static constexpr std::string_view kSummary =
      "copies a batch's top-k indices to their slots on the host";
  static constexpr int kFuzzWeight = 6;

  static void fields(Args& args, auto& field) {
    field("device_buffer", args.device_buffer, sized(",layers,kd"));
    field("out_cache_loc", args.out_cache_loc, sized("tokens"));
    field("host_buffer", args.host_buffer,
          {.is_output = true, .is_on_host = true, .axes = "slot,layer,index", .sizes = ",,k"});
    field("status", args.status, kOutput);
  }

  static void generate(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static std::vector<Range> contested(const Args& args);
  static void spoil(Case& call, Draw& draw);
  static void reconcile(const Sides<Args>& sides, Comparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::topk_commit(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = topk_commit(args, options).variant;
  }
};

}  // namespace kvassay::harness
