#pragma once

#include <string>
#include <vector>

#include "harness/specs/workload.h"

namespace kvassay::bench {

using harness::Workload;

// Returns the built-in workloads whose name contains a match of the regular expression. Throws
// std::invalid_argument if there is none.
std::vector<Workload> find_workloads(const std::string& filter);
// Like find_workloads(), for the workloads of the registered declared ops.
std::vector<Workload> find_declared_workloads(const std::string& filter);

}  // namespace kvassay::bench
