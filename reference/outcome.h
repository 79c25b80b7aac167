#pragma once

#include <any>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace kvassay::reference {

// One element of a float result. docs/float-bounds.md derives what is allowed.
struct Estimate {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // For an element whose exact value is infinite or NaN because an input is. Any of those will do.
  static Estimate non_finite() { return {.must_be_non_finite = true}; }

  // No one value is expected. It may still have to be non-finite.
  bool is_unspecified() const { return std::isnan(exact); }
  bool allows(double value) const {
    if (must_be_non_finite) return !std::isfinite(value);
    return is_unspecified() || value == exact ||
           (std::isfinite(value) && std::abs(value - exact) <= bound && value >= low &&
            value <= high);
  }

  double exact = std::numeric_limits<double>::quiet_NaN();
  double bound = 0;
  double low = -kInfinity;  // A range that holds however large the bound is.
  double high = kInfinity;
  bool must_be_non_finite = false;
};

// What a call found, beyond the tensors that it wrote.
struct Outcome {
  bool bad_data = false;
  bool status_is_open = false;  // The data is bad in a way that an op need not notice.
  std::map<std::string, std::vector<Estimate>> estimates = {};  // By tensor, in row-major order.
  std::any details = {};  // Anything else that the op's own `reconcile` needs to judge a kernel.
};

inline Outcome finish(Outcome outcome, const std::optional<Tensor>& status) {
  if (outcome.bad_data && status) *status->as<int32_t>() = 1;
  return outcome;
}

}  // namespace kvassay::reference
