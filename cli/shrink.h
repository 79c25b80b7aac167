#pragma once

#include <string>

#include "campaign/exit_status.h"
#include "campaign/findings/examiner.h"
#include "campaign/workers/opened_backend.h"
#include "harness/files/case_file.h"

namespace kvassay::cli {

struct ShrinkOptions {
  std::string path;
  std::string out;
  BackendChoice backend;
  ShrinkLimits limits;
  int64_t max_memory = harness::kDefaultMaxMemory;
};

ExitStatus run_shrink(const ShrinkOptions& options);

}  // namespace kvassay::cli
