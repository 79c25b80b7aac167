#pragma once

#include <optional>

#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// Copies the first k indices of each token and layer to the host row of the token's KV slot.
struct TopkCommitArgs {
  Tensor device_buffer;                         // int32 [max batch, layers, kd]
  Tensor out_cache_loc;                         // int64 [n]; negative is skipped
  Tensor host_buffer;                           // int32 [slots, layers, k], in pinned host memory
  std::optional<Tensor> status = std::nullopt;  // int32 [1], set to 1 on bad data
};

template <>
const RuleSet<TopkCommitArgs>& rules_of();

}  // namespace kvassay
