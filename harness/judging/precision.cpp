#include "harness/judging/precision.h"
#include "core/real.h"

#include <fmt/format.h>

#include <cmath>
#include <unordered_set>

namespace kvassay::harness {
namespace {

struct ErrorSums {
  double rms() const { return count == 0 ? 0 : std::sqrt(in_spreads / static_cast<double>(count)); }

  int64_t count = 0;
  double in_spreads = 0;
  double errors = 0;
  double sizes = 0;
};

// Sums the squared errors of the elements that have a spread, and whose exact value the predicate
// `counts` accepts.
ErrorSums sum_errors(std::span<const reference::Estimate> estimates, const TensorData& values,
                     const auto& counts) {
  ErrorSums sums;
  for (int64_t i = 0; i < std::ssize(estimates); ++i) {
    const reference::Estimate& estimate = estimates[i];
    if (estimate.spread == 0 || !counts(estimate.exact)) continue;
    const double error = std::abs(load_real(values.dtype, values.at(i)) - estimate.exact);
    if (!std::isfinite(error)) continue;
    const double excess = std::max(error / estimate.bound - estimate.leeway, 0.0) / estimate.spread;
    ++sums.count;
    sums.in_spreads += excess * excess;
    sums.errors += error * error;
    sums.sizes += estimate.exact * estimate.exact;
  }
  return sums;
}

// The largest RMS error that is allowed, in units of the elements' spreads. Fewer values give a
// noisier mean, and so get a higher limit.
double most_rms_error(int64_t distinct_values) {
  return 1 + 6 / std::sqrt(static_cast<double>(distinct_values));
}

}  // namespace

std::optional<Fault> find_excess_rounding(std::string_view name,
                                          std::span<const reference::Estimate> estimates,
                                          const TensorData& values) {
  if (sum_errors(estimates, values, [](double) { return true; }).rms() <= 1) return std::nullopt;
  // Elements with the same exact value have the same error, so each value counts only once.
  std::unordered_set<double> seen;
  const ErrorSums sums =
      sum_errors(estimates, values, [&](double exact) { return seen.insert(exact).second; });
  if (sums.rms() <= most_rms_error(sums.count)) return std::nullopt;
  return Fault{
      fmt::format("too much rounding error in {}", name),
      fmt::format("its RMS error is {:.3g}% over {} values, which is {:.2f} times what "
                  "float32 sums may give\nA common cause is a running sum that is kept in 16 bits.",
                  100 * std::sqrt(sums.errors / sums.sizes), sums.count,
                  sums.rms() / most_rms_error(sums.count))};
}

}  // namespace kvassay::harness
