#include "bench/workloads.h"

#include <fmt/format.h>

#include <stdexcept>

#include "bench/name_filter.h"
#include "harness/declared/declared_workloads.h"
#include "ops/workloads.h"

namespace kvassay::bench {
namespace {

std::vector<Workload> matching(std::vector<Workload> workloads, const std::string& filter) {
  const NameFilter names(filter);
  std::erase_if(workloads, [&](const Workload& workload) { return !names.matches(workload.name); });
  if (workloads.empty()) {
    throw std::invalid_argument(
        fmt::format("no workload matches '{}'; `kvassay bench --list` names them", filter));
  }
  return workloads;
}

}  // namespace

std::vector<Workload> find_workloads(const std::string& filter) {
  return matching(ops::built_in_workloads(), filter);
}

std::vector<Workload> find_declared_workloads(const std::string& filter) {
  std::vector<Workload> workloads;
  for (const harness::Op* op : harness::all_ops()) {
    if (op->declaration().empty()) continue;
    for (Workload& workload : workloads_of(*op)) workloads.push_back(std::move(workload));
  }
  return matching(std::move(workloads), filter);
}

}  // namespace kvassay::bench
