// What a benchmark run, and a comparison of two, give reach_verdict() to judge.
#pragma once

#include <string>
#include <vector>

#include "bench/comparison.h"
#include "campaign/verdict.h"

namespace kvassay::cli {

// `workloads` names those that were asked for, and `named_peer` is the user's --peer, if any.
Evidence evidence_of_run(const bench::Results& results, const std::vector<std::string>& workloads,
                         const std::string& named_peer);

Evidence evidence_of_comparison(const bench::Comparison& comparison);

}  // namespace kvassay::cli
