#pragma once

#include "core/ops/norm_scale_shift.h"
#include "ops/common/from_spec.h"

namespace kvassay::ops {

struct NormScaleShiftOp
    : FromSpec<NormScaleShiftOp, NormScaleShiftArgs, reference::norm_scale_shift> {
  static constexpr std::string_view kSummary =
      "a layer or RMS norm with an optional gated residual, then scale and shift";
  static constexpr std::string_view kSpec = R"({
    "name": "norm_scale_shift",
    "args": [
      {"name": "x", "is": "In", "shape": "batch tokens dim",
       "dtypes": ["bfloat16", "float16", "float32"]},
      {"name": "residual", "is": "In", "shape": "batch tokens dim", "like": "x", "optional": true},
      {"name": "weight", "is": "In", "shape": "dim",
       "dtypes": ["bfloat16", "float16", "float32"], "optional": true},
      {"name": "bias", "is": "In", "shape": "dim",
       "dtypes": ["bfloat16", "float16", "float32"], "optional": true},
      {"name": "norm_type", "is": "Choice", "values": ["layer", "rms"]},
      {"name": "eps", "is": "Float", "values": [0, 0.001]},
      {"name": "out", "is": "Out", "shape": "batch tokens dim", "like": "x"},
      {"name": "residual_out", "is": "Out", "shape": "batch tokens dim", "like": "x",
       "optional": true}],
    "sizes": {"tokens": {"min": 0, "max": 16777216}, "dim": {"min": 0, "max": 16777216}}})";

  static void complete(Case& call, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static ByName<TensorData> results(const Case& call);
  static Work work(const Case& call);
  static std::vector<Dimension> dimensions(const Case& call);
};

}  // namespace kvassay::ops
