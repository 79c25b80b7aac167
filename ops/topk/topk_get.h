#pragma once

#include "ops/descriptor.h"

namespace kvassay::harness {

struct TopkGetOp : DescriptorDefaults {
  using Args = TopkGetArgs;
  static constexpr std::string_view kName = "topk_get";
  static constexpr std::string_view kSummary = "gathers a request's top-k indices";
  static constexpr int kFuzzWeight = 6;

  static void fields(Args& args, auto& field) {
    field("host_buffer", args.host_buffer, {.is_on_host = true, .sizes = ",layers,k"});
    field("req_to_token", args.req_to_token);
    field("req_pool_idx", args.req_pool_idx);
    field("seqlen", args.seqlen);
    field("start_len", args.start_len, kDefaulted);
    field("topk", args.topk,
          {.is_output = true, .is_result = true, .is_on_host = true, .axes = "token,layer,index"});
  }

  static ByName<TensorData> results(const Case& call);
  static bool can_capture(const Case& /*call*/) { return false; }
  static void check(const Args& args) { check_and_read_slots(args, read_host_integers); }
  static void generate(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static void spoil(Case& call, Draw& draw);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::topk_get(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = topk_get(args, options).variant;
  }
};

}  // namespace kvassay::harness
