// Runs a user's reference, to get the right results and their bounds for a call of a declared op.
#pragma once

#include <memory>
#include <mutex>

#include "core/named_call.h"
#include "harness/declared/reference_survey.h"
#include "harness/declared/spec.h"
#include "harness/declared/user_reference.h"
#include "harness/specs/op.h"
#include "reference/outcome.h"

namespace kvassay::harness {

enum class Values : uint8_t { kNone, kOfIntegers, kOfInputs };

// Returns a contiguous copy of the call. `values` chooses the tensors whose values are copied, and
// those of an Out never are. Throws WrongCall if an argument is missing.
Case case_of(const Op& op, const NamedCall& call, Values values);

class DeclaredOracle {
 public:
  // If `reference` is null, the oracle only tells valid calls from those with bad data.
  DeclaredOracle(const Spec& spec, std::unique_ptr<const UserReference> reference)
      : spec_(spec), reference_(std::move(reference)) {}

  const UserReference* reference() const { return reference_.get(); }

  // `call` must keep the op's rules. The results are written to the tensors of `memory`.
  reference::Outcome run(Case call, const NamedCall& memory) const;

 private:
  const Spec& spec_;
  std::unique_ptr<const UserReference> reference_;
  mutable std::once_flag has_surveyed_;
  mutable Survey survey_;
};

}  // namespace kvassay::harness
