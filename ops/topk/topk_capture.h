#pragma once

#include "ops/descriptor.h"

namespace kvassay::harness {

struct TopkCaptureOp : DescriptorDefaults {
  using Args = TopkCaptureArgs;
  static constexpr std::string_view kName = "topk_capture";
  static constexpr std::string_view kSummary = "keeps one layer's top-k indices on the device";
  static constexpr int kFuzzWeight = 4;

  static void fields(Args& args, auto& field) {
    field("device_buffer", args.device_buffer,
          {.is_output = true, .axes = "token,layer,index", .sizes = ",layers,kd"});
    field("layer_id", args.layer_id);
    field("topk_indices", args.topk_indices, sized("tokens", kAnyDtype));
  }

  static void generate(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static Work work(const Case& call);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::topk_capture(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = topk_capture(args, options).variant;
  }
};

}  // namespace kvassay::harness
