#include "harness/judging/obligations.h"

#include "harness/specs/backend_abilities.h"

namespace kvassay::harness {

Obligations Obligations::of(const Layout& layout, const Result& oracle, const Support* support,
                            const Backend& backend) {
  const bool is_sampled = layout.call().conditions.sampled;
  if (oracle.refusal) {
    const bool may_run = support != nullptr &&
                         support->errors_of(oracle.refusal->rule()) == Support::Errors::kSurvives;
    return {.is_free_of_races = !is_sampled && !may_run,
            .reaches_far_ends = false,
            .gives_results = true,
            .is_reconciled = false,
            .matches_outputs = support == nullptr || !(support->refusal_may_write || may_run),
            .matches_status = true};
  }
  // The reference computes nothing for an aliased call, and only checks the rules of a sampled one.
  const bool reference_has_run = !layout.is_aliased() && !is_sampled;
  const bool has_bad_data = oracle.outcome.bad_data;
  const bool gives_results = !has_bad_data || support == nullptr || support->takes(kStatus);
  return {.is_free_of_races = !is_sampled && !layout.has_long_batch(),
          .reaches_far_ends = is_sampled && abilities_of(backend.name()).is_emulated,
          .gives_results = gives_results,
          .is_reconciled = reference_has_run && gives_results,
          .matches_outputs = reference_has_run && !has_bad_data,
          .matches_status = !layout.is_aliased() && !oracle.outcome.status_is_open};
}

}  // namespace kvassay::harness
