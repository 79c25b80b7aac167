// Builds the calls that are timed, as cases, so that the harness can check each before it is timed.
#pragma once

#include <cstdint>
#include <string>

#include "core/ops/canary.h"
#include "harness/cases/case.h"
#include "harness/specs/workload.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

struct KvPool {
  int64_t sources = 1;
  int64_t slot_bytes = 2048;
  int64_t page_size = 1;
  int64_t page_padding = 0;  // In bytes.
};

struct Batch {
  static Batch even(std::string name, int64_t requests, int64_t prefix, int64_t new_tokens,
                    int64_t window = 0);

  std::string name;
  Integers prefixes;  // By request.
  Integers new_tokens;
  int64_t window = 0;
  KvPool pool = {};
};

Case scatter_case(const Integers& lengths);
Case plan_case(const Batch& batch);
// These start from the intact chains of the batch's prefixes, and expect no violation.
Case verify_case(const Batch& batch, RealKvHashMode mode);
Case write_case(const Batch& batch, RealKvHashMode mode);
Case step_case(const Batch& batch, RealKvHashMode mode);

std::vector<Workload> canary_workloads();

}  // namespace kvassay::ops
