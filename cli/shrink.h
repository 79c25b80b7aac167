#pragma once

#include <string>

#include "cli/backends.h"
#include "cli/examiner.h"
#include "cli/exit_status.h"
#include "harness/cases/case_file.h"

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
