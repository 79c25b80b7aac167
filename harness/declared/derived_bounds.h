// Derives how far each element of a declared op's results may be from the reference's, by running
// the reference on nudged inputs. docs/float-bounds.md explains the method.
//
// The bounds start narrow, from one run, and only ever widen. So a result that is within them at
// any stage is within the final ones, and most right results cost a single run.
#pragma once

#include <string>
#include <vector>

#include "harness/declared/reference_runs.h"
#include "reference/outcome.h"

namespace kvassay::harness {

class DerivedBounds {
 public:
  // `copies` names the results that the reference has only been seen to copy or select.
  DerivedBounds(ReferenceRuns runs, const std::vector<std::string>& copies);

  const ReferenceRuns& runs() const { return runs_; }
  const Case& exact() const { return exact_; }
  // Whether the reference has left each element of an InOut as it was.
  const std::vector<bool>& untouched(std::string_view result) const;

  reference::Estimates estimates() const;
  // Runs the reference some more times. False if the bounds were already final.
  bool widen();

 private:
  // What the runs so far have shown of one result.
  struct Spread {
    const TensorSpec* tensor;
    DType dtype;
    bool is_copy;
    std::vector<double> exact;
    std::vector<double> low = exact;
    std::vector<double> high = exact;
    std::vector<double> magnitude = {};  // Of the terms that were summed.
    std::vector<double> noise = {};      // For each row, how far float32 has been from float64.
    std::vector<bool> is_untouched = {};
    int64_t width = 1;
  };

  void add_sample(const Case& inputs, const Case& results, bool includes_wide_integers);
  void add_noise(const Case& in_float64, const Case& in_float32);
  void sample_once_each();
  void sample(int index);
  void estimate_floats(const Spread& spread, std::vector<reference::Estimate>& estimates) const;

  ReferenceRuns runs_;
  Case exact_;
  std::vector<Spread> spreads_;
  bool has_steps_ = false;  // Some result is an integer or has 8 bits, and so moves in steps.
  bool has_non_finite_input_ = false;
  int samples_ = 0;
};

}  // namespace kvassay::harness
