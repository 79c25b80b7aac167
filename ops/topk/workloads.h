// The top-k calls that are timed.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/specs/workload.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

struct TopkModel {
  int64_t layers = 58;
  int64_t k = 8;
  int64_t kd = 9;
};

Case capture_case(int64_t tokens, const TopkModel& model = {});
Case commit_case(int64_t tokens, const TopkModel& model = {});
Case get_case(int64_t seqlen, const TopkModel& model = {});

std::vector<Workload> topk_workloads();

}  // namespace kvassay::ops
