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

// The exact value of one element of a float result, and the values that a kernel may give for it.
// docs/float-bounds.md derives those.
struct Estimate {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // For an element whose exact value is infinite or NaN because an input is. Any non-finite value
  // is allowed.
  static Estimate non_finite() { return {.must_be_non_finite = true}; }

  // For an element that the op does not write. It must keep its value, which may be a NaN.
  static Estimate unchanged(double value) { return {.exact = value, .is_unchanged = true}; }

  // Whether no particular value is expected. The element may still have to be non-finite.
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
  double low = -kInfinity;  // The value must lie from `low` to `high`, however large `bound` is.
  double high = kInfinity;
  float overflow = 0;  // The infinity or NaN that is also allowed if the value overflows its dtype.
  // These describe a correct kernel's error, as fractions of `bound`. The part beyond `leeway` is
  // random, with a standard deviation below `spread`. A spread of 0 means that this is not known.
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
  // If this is set, the estimates are still too narrow to fail a kernel. Each call widens them, and
  // it returns false once they are final.
  std::function<bool(Outcome&)> widen = {};
  bool has_settled = false;  // Widening the estimates further is unlikely to change them much.
  // A judge for each result that may be right without equalling the reference's. It is given the
  // call's tensors after a kernel's run, and returns what is wrong with that result, if anything.
  std::map<std::string, std::function<std::optional<std::string>(const NamedCall&)>> judges = {};
  std::any details = {};  // Anything else that the op's own `reconcile` needs to judge a kernel.
};

inline Outcome finish(Outcome outcome, const std::optional<Tensor>& status) {
  if (outcome.bad_data && status) *status->as<int32_t>() = 1;
  return outcome;
}

}  // namespace kvassay::reference
