// What the families' benchmark workloads share.
#pragma once

#include <cstdint>

#include "harness/generation/draw.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

// The target of a kernel that only has to keep up with its peer, within 5%.
inline constexpr double kNoSlower = 1 / 1.05;

Draw fixed_draw();  // Has a fixed seed, so that every run times the same call.

// `count` uneven lengths from `least` up to `least + span`.
Integers ragged(int64_t count, int64_t least, int64_t span, int64_t step = 977);
// `usual`, or the next power of two that holds `count` if that is more.
int64_t capacity_for(int64_t count, int64_t usual);

TensorData zeros(DType dtype, Integers shape);
// Returns a pool of random bytes. If few rows are used, the others are not stored, which saves the
// checks gigabytes of memory.
TensorData pool_with(DType dtype, Integers shape, Integers used_rows, Draw& draw);

}  // namespace kvassay::ops
