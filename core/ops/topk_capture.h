#pragma once

#include <cstdint>

#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// Keeps one layer's indices, cut to their low 32 bits, in the first rows of the buffer.
struct TopkCaptureArgs {
  Tensor device_buffer;  // int32 [max batch, layers, kd]
  int64_t layer_id = 0;
  Tensor topk_indices;  // int32 or int64 [n, kd]
};

template <>
const RuleSet<TopkCaptureArgs>& rules_of();

}  // namespace kvassay
