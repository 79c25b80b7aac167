#include "harness/declared/data_values.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"

namespace kvassay::harness {
namespace {

TensorData draw_free_floats(DType dtype, Integers shape, Draw& draw) {
  // Large calls are few and costly, so most of them get plain normal values instead of a rare
  // style.
  if (draw.scale() == Scale::kVast && !draw.one_in(3)) {
    Draw bulk = draw.fork();
    return real_tensor(dtype, std::move(shape), [&](int64_t) { return about_normal(bulk); });
  }
  enum Style : uint8_t { kNormal, kOutliers, kUnevenRows, kTies };
  const auto style = draw.pick<Style>(
      {kNormal, kNormal, kNormal, kNormal, kNormal, kNormal, kOutliers, kUnevenRows, kTies});
  // An exponential overflows float32 at 89, and a mean square of 1e-6 is as small as an epsilon.
  const auto [mean, deviation] = draw.pick<std::pair<double, double>>({{0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 1},
                                                                       {0, 0.1},
                                                                       {0, 0.02},
                                                                       {0, 0.001},
                                                                       {0, 4},
                                                                       {0, 30},
                                                                       {3, 1},
                                                                       {-3, 1},
                                                                       {100, 2},
                                                                       {-100, 2},
                                                                       {0.7, 0}});
  const auto outlier = draw.pick<double>({300, 3000});
  const int64_t width = shape.empty() ? 1 : shape.back();
  Draw bulk = draw.fork();
  double row_scale = 1;
  return real_tensor(dtype, std::move(shape), [&](int64_t index) -> double {
    if (style == kTies) return static_cast<double>(bulk.between(-2, 2));
    if (style == kOutliers) return about_normal(bulk) * (bulk.one_in(40) ? outlier : 1);
    if (style == kNormal) return mean + deviation * about_normal(bulk);
    if (index % width == 0) row_scale = bulk.pick<double>({1, 1, 0, 0.001, 0.1, 50});
    return row_scale * about_normal(bulk);
  });
}

TensorData draw_floats_between(DType dtype, Integers shape, double low, double high, Draw& draw) {
  enum Style : uint8_t { kUniform, kWithEnds, kSmall, kEqual };
  const auto style = draw.pick<Style>({kUniform, kUniform, kUniform, kWithEnds, kSmall, kEqual});
  Draw bulk = draw.fork();
  const auto fraction = [&] { return static_cast<double>(bulk.bits() >> 11) * 0x1p-53; };
  const double common = std::lerp(low, high, fraction());
  const double nearest_zero = std::clamp(0.0, low, high);
  return real_tensor(dtype, std::move(shape), [&](int64_t) {
    double value = style == kEqual ? common : std::lerp(low, high, fraction());
    if (style == kWithEnds && bulk.one_in(3)) value = bulk.pick<double>({low, high, nearest_zero});
    if (style == kSmall) value = std::lerp(nearest_zero, value, std::exp2(-12 * fraction()));
    // A range that leaves out zero, as that of a divisor does, must not reach it by rounding.
    const bool vanishes = nearest_zero != 0 && rounded_to(dtype, value) == 0;
    return vanishes ? std::midpoint(low, high) : value;
  });
}

TensorData draw_integers(const TensorSpec& tensor, DType dtype, Integers shape, Draw& draw) {
  const auto [low, high] = range_of(tensor, dtype);
  const int64_t style = draw.below(4);
  const Number start = std::clamp<Number>(0, low, high);
  TensorData data = TensorData::filled(dtype, std::move(shape));
  Draw bulk = draw.fork();
  for (int64_t i = 0, count = data.count(); i < count; ++i) {
    Number value = low + std::floor((high - low + 1) * (Number(bulk.bits()) * 0x1p-64L));
    if (style == 0) value = start + Number(bulk.below(8));
    if (style == 1 && bulk.one_in(3)) value = bulk.pick<Number>({low, high, start});
    store_number(dtype, data.at(i), std::clamp(value, low, high));
  }
  return data;
}

}  // namespace

std::pair<Number, Number> range_of(const TensorSpec& tensor, DType dtype) {
  const auto [lowest, largest] = finite_range(dtype);
  if (!tensor.values) return {lowest, largest};
  const Number low = std::max(tensor.values->first, lowest);
  const Number high = std::min(tensor.values->second, largest);
  return is_float(dtype) ? std::pair(low, high) : std::pair(std::ceil(low), std::floor(high));
}

TensorData draw_data(const TensorSpec& tensor, DType dtype, Integers shape, Draw& draw) {
  if (!is_float(dtype)) return draw_integers(tensor, dtype, std::move(shape), draw);
  if (!tensor.values) return draw_free_floats(dtype, std::move(shape), draw);
  const auto [low, high] = range_of(tensor, dtype);
  return draw_floats_between(dtype, std::move(shape), static_cast<double>(low),
                             static_cast<double>(high), draw);
}

bool keeps_to_values(const TensorSpec& tensor, const TensorData& data) {
  if (!tensor.values) return true;
  auto [low, high] = range_of(tensor, data.dtype);
  if (is_float(data.dtype)) {
    low = rounded_to(data.dtype, static_cast<double>(low));
    high = rounded_to(data.dtype, static_cast<double>(high));
  }
  for (int64_t i = 0, count = data.count(); i < count; ++i) {
    const Number value = load_number(data.dtype, data.at(i));
    if (std::isnan(value) || value < low || value > high) return false;
  }
  return true;
}

}  // namespace kvassay::harness
