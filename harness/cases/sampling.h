#pragma once

#include <algorithm>
#include <cstdint>

#include "harness/cases/case.h"

namespace kvassay::harness {

// Whether only a few blocks of the call run, so that its results cannot be compared. A case asks
// for that with `sampled`, which is ignored if the call is small enough to run whole.
inline bool is_sampled(const Case& call) {
  constexpr int64_t kMostElementsRunWhole = 1 << 24;
  return call.conditions.sampled && std::ranges::any_of(call.args, [](const auto& argument) {
           const auto* tensor = std::get_if<TensorData>(&argument.second);
           return tensor != nullptr &&
                  tensor->view(nullptr).element_count() > kMostElementsRunWhole;
         });
}

}  // namespace kvassay::harness
