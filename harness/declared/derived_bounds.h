// Derives how far each element of a declared op's results may be from the reference's, by running
// the reference on *nudged* inputs, which are changed by about one rounding error.
// docs/float-bounds.md explains the method.
//
// The bounds start narrow, from one run, and only ever widen. So a result that is within them at
// any stage is within the final ones, and most right results cost a single run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/declared/reference_runs.h"
#include "harness/declared/spread.h"
#include "reference/outcome.h"

namespace kvassay::harness {

class DerivedBounds {
 public:
  // `copies` names the results that the reference has only been seen to copy or select.
  DerivedBounds(ReferenceRuns runs, const std::vector<std::string>& copies);

  DerivedBounds(const DerivedBounds&) = delete;
  DerivedBounds& operator=(const DerivedBounds&) = delete;

  const ReferenceRuns& runs() const { return runs_; }
  const Case& exact() const { return exact_; }
  // For each element of the result, whether the reference writes it.
  std::vector<bool> written_elements(std::string_view name) const;

  void estimate(reference::Outcome& outcome) const;
  // Widens the bounds by running the reference some more times. Returns false if they were already
  // final.
  bool widen();

 private:
  struct Result {
    const TensorSpec* tensor;
    DType dtype;
    bool is_copy;
    Spread spread;
  };

  void add_sample(const Case& inputs, const Case& results, bool includes_wide_integers);
  void sample_once_each();
  void sample(int index);
  bool needs_estimates(const Result& result) const;
  // `row_scale` is the largest magnitude in the element's row, and `place` its index in the tensor.
  reference::Estimate estimate_float(const Result& result, const Spread::Element& element,
                                     int64_t place, double row_scale, double row_noise) const;

  ReferenceRuns runs_;
  Case exact_;
  // The results for the inputs' absolute values, which show how large the terms of each sum are.
  std::optional<Case> without_signs_;
  std::vector<Case> at_next_positions_;
  ByName<std::vector<double>> hidden_errors_;  // See lone_values.h.
  double position_error_ = 0;
  double term_error_ = 0;
  std::vector<Result> results_;
  // Whether some result is an integer or has 8 bits, and so changes in jumps.
  bool has_steps_ = false;
  int samples_ = 0;
};

}  // namespace kvassay::harness
