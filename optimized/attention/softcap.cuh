// The hyperbolic tangent for a softcap. The hardware's own has only 11 good bits, which at a cap of
// 50 would move a weight by 2%. This one is within 2^-20 of the truth, and has no branch.
#pragma once

#include <cuda_runtime.h>

#include <cmath>

namespace kvassay {

__device__ inline float capping_tanh(float x) {
  const float square = x * x;
  const float series = fmaf(
      x * square,
      fmaf(square, fmaf(square, fmaf(square, 62.0F / 2835, -17.0F / 315), 2.0F / 15), -1.0F / 3),
      x);
  const float far = 1 - __fdividef(2, __expf(2 * fabsf(x)) + 1);
  return fabsf(x) < 0.25F ? series : copysignf(far, x);
}

}  // namespace kvassay
