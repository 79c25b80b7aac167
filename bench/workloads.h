#pragma once

#include <string>
#include <vector>

#include "harness/specs/workload.h"

namespace kvassay::bench {

using harness::Workload;

// The workloads whose name holds a match of the regular expression. Throws std::invalid_argument if
// there is none.
std::vector<Workload> find_workloads(const std::string& filter);
// The same among those of the declared ops that are registered.
std::vector<Workload> find_declared_workloads(const std::string& filter);

}  // namespace kvassay::bench
