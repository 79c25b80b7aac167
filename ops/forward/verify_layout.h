#pragma once

#include "core/ops/verify_layout.h"
#include "ops/common/from_spec.h"

namespace kvassay::ops {

struct VerifyLayoutOp : FromSpec<VerifyLayoutOp, VerifyLayoutArgs, reference::verify_layout> {
  static constexpr std::string_view kSummary =
      "lays out a ragged speculative batch, padded to its graph's tier";
  static constexpr std::string_view kSpec = R"({
    "name": "verify_layout",
    "args": [
      {"name": "verify_lens", "is": "Lengths", "shape": "requests", "dtypes": ["int32", "int64"],
       "most": 40},
      {"name": "qo_indptr", "is": "Out", "shape": "requests+1", "dtypes": ["int32"]}],
    "sizes": {"requests": {"min": 0, "max": 1047000}}})";

  static void complete(Case& call, Draw& draw);
  static ByName<TensorData> results(const Case& call);
};

}  // namespace kvassay::ops
