// The calls that are timed, as cases, so that the harness can check each before it is timed.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/canary.h"
#include "harness/cases/case.h"

namespace kvassay::bench {

struct Batch {
  std::string_view name;
  int64_t requests;
  int64_t prefix;
  int64_t new_tokens;
  int64_t window = 0;
};

harness::Case scatter_case(int64_t requests, int64_t tokens_each);
harness::Case plan_case(const Batch& batch);
// Both start from the intact chains of the batch's prefixes, and expect no violation.
harness::Case verify_case(const Batch& batch, RealKvHashMode mode);
harness::Case write_case(const Batch& batch, RealKvHashMode mode);

struct Workload {
  std::string name;
  std::function<harness::Case()> build;
};

std::vector<Workload> all_workloads();

}  // namespace kvassay::bench
