#pragma once

#include "harness/backends/backend.h"

namespace kvassay::harness {

// Lists what is checked of a backend on one call. Five things can relax the op's contract: the call
// is refused, its data is bad, an output is aliased, only a sample of its blocks runs, or the
// backend is a plug-in that promises less. All five are considered here, so that the comparing code
// needs to read only these flags.
struct Obligations {
  // `support` is null unless the backend is a plug-in.
  static Obligations of(const Layout& layout, const Result& oracle, const Support* support,
                        const Backend& backend);

  bool is_free_of_races;
  bool reaches_far_ends;  // The last element of each sparse output must be written. See far_ends.h.
  // False for a plug-in that only promises to survive the call's bad data.
  bool gives_results;
  // The op's `reconcile` is called, to check the results for which the op allows several answers.
  bool is_reconciled;
  // All other outputs must equal the reference's. In a refused call, that means unchanged.
  bool matches_outputs;
  // The reference knows whether the data is bad, and the backend's status flag must agree.
  bool matches_status;
};

}  // namespace kvassay::harness
