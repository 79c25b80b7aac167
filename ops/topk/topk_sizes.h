// What the generators of the three top-k ops share.
#pragma once

#include <algorithm>
#include <utility>

#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

struct TopkSizes {
  static TopkSizes draw_from(Draw& draw) {
    const int64_t layers = draw.size("layers", draw.extent({2, 4, 12, 61, 61}));
    const int64_t k =
        draw.size("k", draw.pick({draw.extent({2, 5, 9, 12, 12}), draw.pick({1, 2, 4, 8})}));
    const int64_t cells = draw.at_scale({16, 600, 6000, 80'000, 4'000'000});
    return {.tokens = draw.size("tokens", draw.extent(cells / std::max<int64_t>(layers * k, 4))),
            .layers = layers,
            .k = k,
            .kd = draw.size("kd", k + draw.pick({0, 0, 1, 3}))};
  }

  int64_t tokens;
  int64_t layers;
  int64_t k;
  int64_t kd;
};

inline TensorData on_host(TensorData tensor) {
  tensor.on_host = true;
  return tensor;
}

// Moves the rows of a host buffer, and the `slots` that name them, past 2^31 cells.
inline void move_host_rows_far(TensorData& buffer, TensorData& slots, int64_t address_space,
                               Draw& draw) {
  // Where the address space is real memory, this much of it would take seconds to pin.
  constexpr int64_t kLeastSpace = int64_t{64} << 30;
  const int64_t shift = draw_shift(buffer.row_count(), 4 * buffer.row_count(), address_space, draw);
  const bool fits = slots.dtype == DType::kInt64 || shift + buffer.length() < int64_t{1} << 31;
  if (shift == 0 || !fits || address_space < kLeastSpace) return;
  buffer.strides.reset();
  shift_rows(buffer, shift);
  shift_indices(slots, 0, shift);
}

}  // namespace kvassay::ops
