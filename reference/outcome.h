#pragma once

#include <any>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/named_call.h"
#include "core/tensor.h"

namespace kvassay::reference {

// One element of a float result. docs/float-bounds.md derives what is allowed.
struct Estimate {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // For an element whose exact value is infinite or NaN because an input is. Any of those will do.
  static Estimate non_finite() { return {.must_be_non_finite = true}; }

  // For an element of a tensor that the op writes only in part. It may hold a NaN.
  static Estimate unchanged(double value) { return {.exact = value, .is_unchanged = true}; }

  // No one value is expected. It may still have to be non-finite.
  bool is_unspecified() const { return std::isnan(exact) && !is_unchanged; }
  bool allows(double value) const {
    if (must_be_non_finite) return !std::isfinite(value);
    if (std::isnan(value)) return std::isnan(exact) || std::isnan(overflow);
    return is_unspecified() || value == exact || (std::isinf(value) && value == overflow) ||
           (std::isfinite(value) && std::abs(value - exact) <= bound && value >= low &&
            value <= high);
  }

  double exact = std::numeric_limits<double>::quiet_NaN();
  double bound = 0;
  double low = -kInfinity;  // A range that holds however large the bound is.
  double high = kInfinity;
  float overflow = 0;  // The infinity or NaN that it may be, if it lies beyond its dtype's range.
  // What a sound kernel's error is like, in parts of `bound`. Beyond `leeway`, it is chance with a
  // standard deviation under `spread`. A spread of 0 says that this is not known.
  float leeway = 0;
  float spread = 0;
  bool must_be_non_finite = false;
  bool is_unchanged = false;
};

using Estimates = std::map<std::string, std::vector<Estimate>>;  // By tensor, in row-major order.

// What a call found, beyond the tensors that it wrote.
struct Outcome {
  bool bad_data = false;
  bool status_is_open = false;  // The data is bad in a way that an op need not notice.
  Estimates estimates = {};
  // For a result that the op writes only in part, the element that each estimate is for. Every
  // other element must stay as it was.
  std::map<std::string, std::vector<int64_t>> estimated_elements = {};
  // If this is set, the estimates are still too narrow to fail a kernel by. Each call widens them,
  // until it gives false.
  std::function<bool(Outcome&)> widen = {};
  bool has_settled = false;  // Widening the estimates further is unlikely to change them much.
  // For each result that may be right without equalling the reference's, what is wrong with it in
  // the call's tensors as a kernel has left them.
  std::map<std::string, std::function<std::optional<std::string>(const NamedCall&)>> judges = {};
  std::any details = {};  // Anything else that the op's own `reconcile` needs to judge a kernel.
};

inline Outcome finish(Outcome outcome, const std::optional<Tensor>& status) {
  if (outcome.bad_data && status) *status->as<int32_t>() = 1;
  return outcome;
}

}  // namespace kvassay::reference
