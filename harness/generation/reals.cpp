#include "harness/generation/reals.h"

#include <cmath>

namespace kvassay::harness {

DType draw_float_dtype(Draw& draw) {
  return draw.dtype({DType::kBfloat16, DType::kFloat16, DType::kFloat32});
}

double largest_real(DType dtype) { return static_cast<double>(finite_range(dtype).second); }

double draw_non_finite(Draw& draw) { return draw.pick<double>({NAN, NAN, INFINITY, -INFINITY}); }

double about_normal(Draw& draw) {
  // Adds three uniform values from -1 to 1, each of which has a variance of 1/3.
  const uint64_t bits = draw.bits();
  constexpr uint64_t kMask = (1 << 21) - 1;
  return (static_cast<double>((bits & kMask) + (bits >> 21 & kMask) + (bits >> 42 & kMask)) /
              kMask -
          1.5) *
         2;
}

TensorData draw_values(DType dtype, Integers shape, Draw& draw) {
  const double largest = largest_real(dtype);
  const double least = dtype == DType::kFloat8E4m3fn ? 0x1p-8
                       : dtype == DType::kFloat16    ? 0x1p-20
                                                     : 0x1p-130;
  const auto [mean, deviation] = draw.pick<std::pair<double, double>>({{0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 100},
                                                                       {5, 1},
                                                                       {-1, 0},
                                                                       {0, least},
                                                                       {0, largest},
                                                                       {largest, 0}});
  Draw bulk = draw.fork();
  return real_tensor(dtype, std::move(shape),
                     [&](int64_t) { return mean + deviation * about_normal(bulk); });
}

}  // namespace kvassay::harness
