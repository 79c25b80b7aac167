#pragma once

#include "ops/descriptor.h"

namespace kvassay::harness {

struct ScatterOp : DescriptorDefaults {
  using Args = ScatterArgs;
  static constexpr std::string_view kName = "scatter_req_token_ids";
  static constexpr std::string_view kSummary = "copies each request's tokens to its row of a pool";

  static void fields(Args& args, auto& field) {
    field("flat_in", args.flat_in, sized("tokens"));
    field("offsets", args.offsets);
    field("req_pool_indices", args.req_pool_indices, sized("requests"));
    field("pool_out", args.pool_out, {.is_output = true, .axes = "row,column"});
    field("status", args.status, kOutput);
    field("limits", args.limits);
  }

  static void generate(Case& call, Draw& draw);
  static void spoil(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static std::vector<Range> contested(const Args& args);
  static void reconcile(const Sides<Args>& sides, Comparison& comparison);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::scatter_req_token_ids(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = scatter_req_token_ids(args, options).variant;
  }
};

}  // namespace kvassay::harness
