// One query's softmax and weighted average in float64, with the error that a float32 kernel may
// make of it. docs/float-bounds.md derives each term.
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
  // What scores give that are NaN or +inf, or all -inf.
  static Average non_finite(int64_t size) {
    return {std::vector<Estimate>(size, Estimate::non_finite()), Estimate::non_finite()};
  }

  std::vector<Estimate> out;
  Estimate lse;
};

// `values` has a row for each score. With no scores it gives the empty state. With
// `float16_weights` a kernel may hold its weights in float16, whatever the dtype.
Average softmax_average(const Scores& scores, const Eigen::Ref<const Eigen::MatrixXd>& values,
                        DType dtype, bool float16_weights = false);

}  // namespace kvassay::reference
