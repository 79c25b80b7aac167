// Builds the calls that are timed, as cases, so that the harness can check each before it is timed.
#pragma once

#include <cstdint>
#include <string>

#include "core/ops/canary.h"
#include "harness/cases/case.h"

namespace kvassay::bench {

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
  harness::Integers prefixes;  // By request.
  harness::Integers new_tokens;
  int64_t window = 0;
  KvPool pool = {};
};

harness::Case scatter_case(const harness::Integers& lengths);
harness::Case plan_case(const Batch& batch);
// These start from the intact chains of the batch's prefixes, and expect no violation.
harness::Case verify_case(const Batch& batch, RealKvHashMode mode);
harness::Case write_case(const Batch& batch, RealKvHashMode mode);
harness::Case step_case(const Batch& batch, RealKvHashMode mode);

struct TopkModel {
  int64_t layers = 58;
  int64_t k = 8;
  int64_t kd = 9;
};

harness::Case capture_case(int64_t tokens, const TopkModel& model = {});
harness::Case commit_case(int64_t tokens, const TopkModel& model = {});
harness::Case get_case(int64_t seqlen, const TopkModel& model = {});

}  // namespace kvassay::bench
