// Runs a user's reference on one call, as it is and on slightly changed inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/declared/spec.h"
#include "harness/declared/user_reference.h"

namespace kvassay::harness {

// How a run changes the call's floats. docs/float-bounds.md gives the reasons.
enum class Nudge : uint8_t {
  // Each value moves independently, by about as much as a kernel's rounding of it.
  kCoarse,
  // Like kCoarse, but equal values move together, since a kernel rounds them alike.
  kCoarseByValue,
  // Each value moves by about the error of a float32 sum. Equal values move together, so ties stay
  // ties.
  kFine,
  kFineByPlace,  // Like kFine, but each value moves independently.
  kAbsolute,     // Each value loses its sign, so that the terms of a sum cannot cancel.
};

class ReferenceRuns {
 public:
  // The call must be valid, and contiguous.
  ReferenceRuns(const Spec& spec, const UserReference& reference, Case call);

  const Spec& spec() const { return spec_; }
  const UserReference& reference() const { return reference_; }
  const Case& call() const { return call_; }
  bool has_floats() const { return has_floats_; }
  bool has_non_finite_input() const { return has_non_finite_input_; }
  // The unit roundoff of the kernel's arithmetic.
  double unit_roundoff() const { return unit_roundoff_; }
  // The relative error of the kernel's longest sum.
  double summation_error() const { return summation_error_; }
  // The relative error of the longest sum if its terms have one sign and are added one by one.
  // Unlike summation_error(), it has no upper limit.
  double serial_sum_error() const { return serial_sum_error_; }
  // The relative error of rounding to the call's 16-bit dtype, or 0 if the call has none.
  double narrow_error() const { return narrow_error_; }
  // The error of a sum, relative to the sum of its terms' magnitudes. Computing it reads all of the
  // inputs.
  double term_error() const;
  // The absolute error that subnormal values can cause.
  double underflow_error() const { return underflow_error_; }

  // The reference's arguments, with floats as float64 and zeros in place of junk.
  const Case& plain_inputs() const { return plain_; }
  Case inputs(Nudge nudge, uint64_t seed = 0) const;
  // Returns the inputs with each position moved by `step`. A position is an integer that does not
  // index a tensor, and that a kernel may turn into a float, as a rotary embedding does.
  Case with_positions_moved(int64_t step) const;
  // The rounding error of a kernel's product with a position, expressed as a change of that
  // position.
  double position_error() const;
  Case in_float32(Case inputs) const;
  Case run(Case inputs) const;
  // Returns the call's inputs together with these results, in the form that the user's judge takes.
  Case with_results(const Case& results) const;

  // These two describe a mistake in the user's code, in words that continue "the reference ...".
  // The first reruns the reference, which must give `exact` again. The second asks the user's judge
  // about `exact`, which it must accept.
  std::optional<std::string> find_chance_in(const Case& exact) const;
  std::optional<std::string> find_wrong_judge(std::string_view result, const Case& exact) const;
  // Throws ReferenceFailure if the reference's results depend on data that, by the declaration, no
  // request uses. See junk.h.
  void require_junk_to_be_ignored(const Case& exact) const;
  // Whether each value of the result is one of the inputs' values, a zero, or not finite.
  static bool only_copies(const Case& inputs, const TensorData& result);

 private:
  void nudge_tensor(const TensorSpec& tensor, TensorData& values, Nudge nudge, uint64_t seed) const;

  const Spec& spec_;
  const UserReference& reference_;
  Case call_;
  Case plain_;
  ByName<std::vector<bool>> unused_;
  bool has_floats_ = false;
  bool has_non_finite_input_ = false;
  double unit_roundoff_ = 0;
  double summation_error_ = 0;
  double serial_sum_error_ = 0;
  double narrow_error_ = 0;
  int64_t terms_ = 1;  // The number of terms in the longest sum.
  double repeated_rounding_ = 0;
  double underflow_error_ = 0;
};

// The values of a tensor of any dtype.
std::vector<double> as_doubles(const TensorData& tensor);

}  // namespace kvassay::harness
