#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/limits.h"

#include "core/fields.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

enum class NormType : int64_t { kLayer, kRms };

inline constexpr std::array<std::string_view, 2> kNormTypeNames{"layer", "rms"};
constexpr Choices choices_of(NormType /*value*/) {
  return {.names = kNormTypeNames, .takes_any_index = true};
}

// norm(residual + gate * x) * (1 + scale) + shift. Each tensor is float16, bfloat16 or float32.
struct NormScaleShiftArgs {
  static constexpr std::string_view kOp = "norm_scale_shift";

  Tensor x;                             // [B, S, D]
  std::optional<Tensor> residual = {};  // [B, S, D]
  std::optional<Tensor> gate = {};      // Any shape that scale may have.
  std::optional<Tensor> weight = {};    // [D]
  std::optional<Tensor> bias = {};      // [D]
  Tensor scale;  // [1], [D], [1 or B, D], [1 or B, 1 or S, D], or [B, F, 1, D] for F frames
  Tensor shift;
  NormType norm_type = NormType::kLayer;
  double eps = 1e-5;
  Limits limits = Limits::kDefault;
  Tensor out;                               // Like x.
  std::optional<Tensor> residual_out = {};  // The norm's input, shaped like x. Goes with residual.
};

void fields(NormScaleShiftArgs& args, auto& field) {
  field("x", args.x, sized("batch,tokens,dim", kAnyDtype));
  field("residual", args.residual, kAnyDtype);
  field("gate", args.gate, kAnyDtype);
  field("weight", args.weight, kAnyDtype);
  field("bias", args.bias, kAnyDtype);
  field("scale", args.scale, kAnyDtype);
  field("shift", args.shift, kAnyDtype);
  field("norm_type", args.norm_type);
  field("eps", args.eps, kDefaulted);
  field("limits", args.limits, kDefaulted);
  field("out", args.out, as_result("batch,token,dim"));
  field("residual_out", args.residual_out, as_result("batch,token,dim"));
}

template <>
const RuleSet& rules_of<NormScaleShiftArgs>();

}  // namespace kvassay
