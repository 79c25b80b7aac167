#pragma once

#include <cstdint>
#include <optional>

#include "core/fields.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// For each sampled token, computes one hash of its request's chain, the token and the sampling
// parameters. Every tensor but canary_buf may have any strides.
struct CanaryInfoArgs {
  static constexpr std::string_view kOp = "canary_info";

  Tensor canary_buf;      // uint8 [slots, stride]
  Tensor out_cache_loc;   // int32 or int64 [requests, drafts]: the slot of the token before
  Tensor next_token_ids;  // int32 or int64 [requests, drafts]
  std::optional<Tensor> accept_lens = {};  // int32 [requests]
  Tensor temperatures;                     // float32 [requests]
  Tensor top_ps;                           // float32 [requests]
  Tensor top_ks;                           // int32 [requests]
  Tensor min_ps;                           // float32 [requests]
  Tensor out;                              // int64 [requests, drafts]
  std::optional<Tensor> status = {};
};

void fields(CanaryInfoArgs& args, auto& field) {
  field("canary_buf", args.canary_buf, {.is_pool = true, .alignment = 8});
  field("out_cache_loc", args.out_cache_loc, sized("requests,drafts", kAnyDtype));
  field("next_token_ids", args.next_token_ids, kAnyDtype);
  field("accept_lens", args.accept_lens);
  field("temperatures", args.temperatures);
  field("top_ps", args.top_ps);
  field("top_ks", args.top_ks);
  field("min_ps", args.min_ps);
  field("out", args.out, as_result("request,draft"));
  field("status", args.status, kOutput);
}

template <>
const RuleSet& rules_of<CanaryInfoArgs>();

}  // namespace kvassay
