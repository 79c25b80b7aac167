#pragma once

#include <optional>
#include <string>

#include "cli/backends.h"
#include "cli/case_runner.h"
#include "cli/exit_status.h"
#include "cli/findings.h"
#include "harness/cases/case_file.h"

namespace kvassay::cli {

struct ShrinkLimits {
  double time = 60;     // For all of one case's shrinking, in seconds.
  double timeout = 20;  // For one run of it.
};

// The smallest case found with the same fault. Nothing if `call` does not fail.
std::optional<Failure> shrink_failure(const harness::Case& call, CaseRunner& runner,
                                      ShrinkLimits limits);

struct ShrinkOptions {
  std::string path;
  std::string out;
  BackendChoice backend;
  ShrinkLimits limits;
  int64_t max_memory = harness::kDefaultMaxMemory;
};

ExitStatus run_shrink(const ShrinkOptions& options);

}  // namespace kvassay::cli
