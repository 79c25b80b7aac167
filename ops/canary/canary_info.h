#pragma once

#include "core/ops/canary_info.h"
#include "ops/common/from_spec.h"

namespace kvassay::ops {

struct CanaryInfoOp : FromSpec<CanaryInfoOp, CanaryInfoArgs, reference::canary_info> {
  static constexpr std::string_view kSummary =
      "hashes each sampled token with its chain and its sampling parameters";
  static constexpr std::string_view kSpec = R"({
    "name": "canary_info",
    "args": [
      {"name": "out_cache_loc", "is": "Index", "shape": "requests drafts",
       "dtypes": ["int64", "int32"], "into": "slots", "skip": -1},
      {"name": "canary_buf", "is": "In", "shape": "slots stride", "dtypes": ["uint8"]},
      {"name": "next_token_ids", "is": "In", "shape": "requests drafts",
       "dtypes": ["int32", "int64"]},
      {"name": "accept_lens", "is": "In", "shape": "requests", "dtypes": ["int32"],
       "values": [-1, 6], "optional": true},
      {"name": "temperatures", "is": "In", "shape": "requests", "dtypes": ["float32"]},
      {"name": "top_ps", "is": "In", "shape": "requests", "dtypes": ["float32"]},
      {"name": "top_ks", "is": "In", "shape": "requests", "dtypes": ["int32"]},
      {"name": "min_ps", "is": "In", "shape": "requests", "dtypes": ["float32"]},
      {"name": "out", "is": "Out", "shape": "requests drafts", "dtypes": ["int64"]}],
    "sizes": {"stride": [32, 40]}})";

  static void complete(Case& call, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static constexpr int kFuzzWeight = 3;
  static void add_far_offsets(Case& call, int64_t address_space, Draw& draw);
};

}  // namespace kvassay::ops
