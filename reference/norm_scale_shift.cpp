#include <algorithm>
#include <cfloat>

#include "core/ops/norm_scale_shift.h"
#include "reference/elements.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

// A row of values, each with the error that a correct kernel may make.
struct UncertainRow {
  Eigen::ArrayXd values;
  Eigen::ArrayXd errors;
};

// Returns the row of a broadcast tensor that goes with one token of x. An absent tensor gives a row
// of `otherwise`.
Eigen::ArrayXd broadcast_row(const std::optional<Tensor>& given, const Tensor& x, int64_t batch,
                             int64_t token, double otherwise) {
  if (!given) return Eigen::ArrayXd::Constant(x.shape[2], otherwise);
  Tensor row = *given;
  if (row.rank > 1) row = part(row, row.shape[0] > 1 ? batch : 0);
  if (row.rank > 1) row = part(row, token / (x.shape[1] / row.shape[0]));
  if (row.rank > 1) row = part(row, 0);
  const Eigen::ArrayXd values = load_row(row);
  return values.size() == x.shape[2] ? values : Eigen::ArrayXd::Constant(x.shape[2], values(0));
}

Eigen::ArrayXd rounding_errors(DType dtype, const Eigen::ArrayXd& values) {
  if (dtype == DType::kFloat16) return (values.abs() * 0x1p-11).max(0x1p-25);
  return values.abs() * (dtype == DType::kBfloat16 ? 0x1p-8 : kFloatRounding) + FLT_MIN;
}

UncertainRow normed(UncertainRow row, NormType type, double eps) {
  const auto width = static_cast<double>(row.values.size());
  // No thread of a kernel adds up more than a part of a long row.
  const double sum_error = kFloatRounding * (std::min(width, 256 + width / 32) + 4);
  const bool may_overflow = !(row.values.square().sum() < FLT_MAX / 4);
  if (type == NormType::kLayer) {
    row.errors += row.errors.mean() + sum_error * row.values.abs().mean();
    row.values -= row.values.mean();
    row.errors += kFloatRounding * row.values.abs();
  }
  const double deviation = std::sqrt(row.values.square().mean() + eps);
  // Squares under 2^-126 may be flushed to zero.
  const double doubt = std::sqrt(row.errors.square().mean()) + sum_error * deviation + 0x1p-62;
  // However wrong a kernel's variance is, it is not negative. That limits even a constant row.
  const double least_deviation =
      std::max(deviation - doubt, std::sqrt(eps) * (1 - sum_error) - 0x1p-62);
  row.values /= deviation;
  row.errors = (row.errors + row.values.abs() * doubt) / least_deviation +
               8 * kFloatRounding * row.values.abs();
  if (may_overflow || !(least_deviation > 0)) row.errors = Estimate::kInfinity;
  return row;
}

std::vector<Estimate> estimates_of(DType dtype, const UncertainRow& row) {
  std::vector<Estimate> estimates(row.values.size());
  for (int64_t i = 0; i < row.values.size(); ++i) {
    if (std::isfinite(row.errors(i)))
      estimates[i] = rounded_estimate(dtype, row.values(i), row.errors(i));
  }
  return estimates;
}

}  // namespace

Outcome norm_scale_shift(const NormScaleShiftArgs& args) {
  check(args);
  const Tensor& x = args.x;
  Outcome outcome;
  for (int64_t index = 0; !x.is_empty() && index < x.shape[0] * x.shape[1]; ++index) {
    const auto row_of = [&](const std::optional<Tensor>& tensor, double otherwise = 0) {
      return broadcast_row(tensor, x, index / x.shape[1], index % x.shape[1], otherwise);
    };
    UncertainRow row{row_of(x), Eigen::ArrayXd::Zero(x.shape[2])};
    if (args.residual_out) {
      const Eigen::ArrayXd gated = row.values * row_of(args.gate, 1);
      row.values = row_of(args.residual) + gated;
      row.errors = kFloatRounding * (gated.abs() + row.values.abs()) + FLT_MIN;
      store_row(outcome, "residual_out", *args.residual_out, index, estimates_of(x.dtype, row));
      // A kernel may norm the sum before or after it is rounded, and so may overflow.
      row.errors += rounding_errors(x.dtype, row.values);
      if (!std::isfinite(rounded(x.dtype, (row.values.abs() + row.errors).maxCoeff())))
        row.errors = Estimate::kInfinity;
    }
    row = normed(std::move(row), args.norm_type, static_cast<float>(args.eps));

    const Eigen::ArrayXd weight = row_of(args.weight, 1);
    const Eigen::ArrayXd bias = row_of(args.bias);
    const Eigen::ArrayXd scale = row_of(args.scale);
    const Eigen::ArrayXd shift = row_of(args.shift);
    row.errors = (row.errors + 2 * kFloatRounding * row.values.abs()) * weight.abs() +
                 kFloatRounding * bias.abs();
    row.values = row.values * weight + bias;
    // The norm's result may be rounded too, as it is in a model that does not fuse these steps.
    row.errors += rounding_errors(x.dtype, row.values.abs() + row.errors);
    row.errors = row.errors * (1 + scale).abs() +
                 4 * kFloatRounding * (row.values.abs() * (1 + scale.abs()) + shift.abs()) +
                 FLT_MIN;
    row.values = row.values * (1 + scale) + shift;
    store_row(outcome, "out", args.out, index, estimates_of(x.dtype, row));
  }
  return outcome;
}

}  // namespace kvassay::reference
