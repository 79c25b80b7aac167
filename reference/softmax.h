// Computes one query's softmax and weighted average in float64, together with the error that a
// float32 kernel may make. docs/float-bounds.md derives each term.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "core/dtype.h"
#include "reference/outcome.h"

namespace kvassay::reference {

inline constexpr double kFloat32Roundoff = 0x1p-24;

struct Scores {
  Eigen::ArrayXd values;
  Eigen::ArrayXd errors;  // How far each may be off before the softmax begins.
};

struct Average {
  // The result if a score is NaN or +inf, or if all scores are -inf.
  static Average non_finite(int64_t size) {
    return {std::vector<Estimate>(size, Estimate::non_finite()), Estimate::non_finite()};
  }

  std::vector<Estimate> out;
  Estimate lse;
};

// `values` has a row for each score. With no scores, the result is that of a query without keys.
// `float16_weights` allows a kernel to hold its weights in float16, whatever the dtype.
Average softmax_average(const Scores& scores, const Eigen::Ref<const Eigen::MatrixXd>& values,
                        DType dtype, bool float16_weights = false);

}  // namespace kvassay::reference
