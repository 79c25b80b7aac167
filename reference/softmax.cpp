#include "reference/softmax.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace kvassay::reference {
namespace {

using Eigen::ArrayXd;

double unit_roundoff(DType dtype) {
  return dtype == DType::kBfloat16 ? 0x1p-8 : dtype == DType::kFloat16 ? 0x1p-11 : kFloat32Roundoff;
}

double log_sum_exp(const ArrayXd& terms) {
  const double largest = terms.maxCoeff();
  return largest + std::log((terms - largest).exp().sum());
}

// The most that errors in the scores can do to the weights.
struct Drift {
  ArrayXd change;
  ArrayXd largest_weights;
};

// Only differences of scores matter, so the top score is taken as exact, and its error is added to
// all the others.
Drift weight_drift(const ArrayXd& log_weights, const ArrayXd& errors, Eigen::Index top) {
  constexpr double kLargestExponent =
      200;  // Keeps a useless bound finite, so that 0 times it is 0.
  ArrayXd spread = errors + errors(top);
  spread(top) = 0;
  const double least_total = (log_weights - spread).exp().sum();
  const ArrayXd largest = (log_weights + spread).min(kLargestExponent).exp() / least_total;
  return {largest - log_weights.exp() / least_total, largest};
}

// Returns, for each key, how many keys are rounded alike with it. Keys with equal weights are, so
// their errors add up instead of averaging out. The same holds for keys whose scores are all within
// about one rounding.
ArrayXd keys_rounded_alike(const ArrayXd& log_weights, const ArrayXd& weights, double rounding) {
  const double mean = (weights * log_weights).sum();
  const double variance = (weights * (log_weights - mean).square()).sum();
  const auto keys = static_cast<double>(weights.size());
  const double least = keys * rounding * rounding / std::max(variance, rounding * rounding);
  std::vector<std::pair<double, Eigen::Index>> order(weights.size());
  for (Eigen::Index key = 0; key < weights.size(); ++key) order[key] = {log_weights(key), key};
  std::ranges::sort(order);
  ArrayXd alike(weights.size());
  for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    while (end < order.size() && order[end].first == order[begin].first) ++end;
    for (size_t i = begin; i < end; ++i)
      alike(order[i].second) = std::max(static_cast<double>(end - begin), least);
  }
  return alike;
}

// The error that a correct kernel usually makes, which over many keys is far below the worst case.
class UsualError {
 public:
  UsualError(const ArrayXd& log_weights, const ArrayXd& weights, const Drift& drift,
             Eigen::Index top, double rounding, double half_subnormal) {
    const double additions = static_cast<double>(weights.size() + 8) * kFloat32Roundoff;
    const ArrayXd subnormal = weights.min(half_subnormal);
    ArrayXd errors = (rounding + additions / 2) * drift.largest_weights + drift.change + subnormal;
    errors(top) += drift.change.sum() * weights(top);
    variances_ = errors.square() * keys_rounded_alike(log_weights, weights, rounding);
    relative_ = 3 * rounding + 2 * (additions + drift.change.sum() + subnormal.sum());
  }

  void describe(Estimate& estimate, const auto& values, double underflow) const {
    const double spread = std::sqrt((variances_ * values.square()).sum()) / estimate.bound;
    const double leeway = (relative_ * std::abs(estimate.exact) + underflow) / estimate.bound;
    const bool says_more_than_the_bound = spread < 1 && leeway < 1;  // False for a NaN too.
    if (!says_more_than_the_bound) return;
    estimate.spread = static_cast<float>(spread);
    estimate.leeway = static_cast<float>(leeway);
  }

 private:
  ArrayXd variances_;
  double relative_;
};

}  // namespace

Average softmax_average(const Scores& scores, const Eigen::Ref<const Eigen::MatrixXd>& values,
                        DType dtype, bool float16_weights) {
  Average result{.out = std::vector<Estimate>(values.cols(), {0}), .lse = {-Estimate::kInfinity}};
  if (scores.values.size() == 0) return result;

  Eigen::Index top = 0;
  const double highest = scores.values.maxCoeff(&top);
  const double log_total = log_sum_exp(scores.values - highest);
  const ArrayXd log_weights = scores.values - highest - log_total;
  const ArrayXd weights = log_weights.exp();

  const auto keys = static_cast<double>(weights.size());
  const ArrayXd errors = scores.errors + 8 * kFloat32Roundoff * (highest - scores.values + 1);
  const double accumulation = 3 * (keys + 8) * kFloat32Roundoff;
  result.lse = {highest + log_total, log_sum_exp(log_weights + errors) + accumulation +
                                         2 * kFloat32Roundoff * std::abs(highest + log_total)};

  const double rounding = unit_roundoff(dtype) * (1 + 4 * unit_roundoff(dtype));
  const double half_subnormal = dtype == DType::kFloat16 || float16_weights ? 0x1p-25 : 0;
  const Drift drift = weight_drift(log_weights, errors, top);
  const ArrayXd subnormal = weights.min(half_subnormal * weights(top));
  const ArrayXd weight_errors =
      drift.change + (rounding + accumulation) * drift.largest_weights + subnormal;
  const double total_error = drift.change.sum() + 2 * rounding + subnormal.sum();
  constexpr int kLeastKeysForChance = 64;
  std::optional<UsualError> usual;
  if (keys >= kLeastKeysForChance)
    usual.emplace(log_weights, weights, drift, top, rounding, half_subnormal);
  for (Eigen::Index column = 0; column < values.cols(); ++column) {
    const auto value = values.col(column).array();
    const double exact = (weights * value).sum();
    const double low = value.minCoeff();
    const double high = value.maxCoeff();
    const double largest = std::max(-low, high);
    const double underflow = half_subnormal + (keys + 1) * (keys + 1) * 0x1p-126 * (1 + largest);
    const double slack =
        (3 * rounding + accumulation + keys * half_subnormal) * largest + underflow;
    result.out[column] = {
        .exact = exact,
        .bound = (weight_errors * value.abs()).sum() + total_error * std::abs(exact) + underflow,
        .low = low - slack,
        .high = high + slack};
    if (usual) usual->describe(result.out[column], value, underflow);
  }
  return result;
}

}  // namespace kvassay::reference
