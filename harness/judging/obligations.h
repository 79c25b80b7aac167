#pragma once

#include "harness/backends/backend.h"

namespace kvassay::harness {

// What a backend is held to on one call. Five things can relax the op's contract: the call is
// refused, its data is bad, an output is aliased, only a sample of its blocks runs, or the backend
// is a plug-in that promises less. They are all weighed here, and the judge reads only the result.
struct Obligations {
  // `support` is null unless the backend is a plug-in.
  static Obligations of(const Layout& layout, const Result& oracle, const Support* support,
                        const Backend& backend);

  bool is_free_of_races;
  bool reaches_far_ends;  // See far_ends.h.
  // False for a plug-in that only promises to survive the call's bad data.
  bool gives_results;
  // The op's `reconcile` judges what its contract leaves partly open.
  bool is_reconciled;
  // Apart from that, the outputs must be the reference's. In a refused call they are unchanged.
  bool matches_outputs;
  // The reference knows whether the data is bad, and the backend's status flag must agree.
  bool matches_status;
};

}  // namespace kvassay::harness
