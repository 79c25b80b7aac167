#include "bench/workloads.h"

#include <fmt/format.h>

#include <stdexcept>

#include "bench/name_filter.h"
#include "ops/workloads.h"

namespace kvassay::bench {

std::vector<Workload> find_workloads(const std::string& filter) {
  const NameFilter names(filter);
  std::vector<Workload> workloads = ops::built_in_workloads();
  std::erase_if(workloads, [&](const Workload& workload) { return !names.matches(workload.name); });
  if (workloads.empty()) {
    throw std::invalid_argument(
        fmt::format("no workload matches '{}'; `kvassay bench --list` names them", filter));
  }
  return workloads;
}

}  // namespace kvassay::bench
