// Turns a benchmark run, or a comparison of two, into the evidence that reach_verdict() judges.
#pragma once

#include <string>
#include <vector>

#include "bench/comparison.h"
#include "campaign/verdict.h"

namespace kvassay::campaign {

// `workloads` names the workloads that were asked for, and `named_peer` is the user's --peer, if
// any.
Evidence evidence_of_run(const bench::Results& results, const std::vector<std::string>& workloads,
                         const std::string& named_peer);

Evidence evidence_of_plugin_run(const bench::Results& results);

Evidence evidence_of_comparison(const bench::Comparison& comparison);

}  // namespace kvassay::campaign
