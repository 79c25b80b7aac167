#pragma once

#include <string>
#include <vector>

#include "cli/backends.h"
#include "cli/exit_status.h"
#include "harness/cases/case_file.h"

namespace kvassay::cli {

struct ReplayOptions {
  std::vector<std::string> paths;
  BackendChoice backend;
  std::string sanitizer;
  int jobs = 0;
  double timeout = 60;
  int64_t max_memory = harness::kDefaultMaxMemory;
  bool every_variant = false;
  bool exact_allocations = false;
  bool verbose = false;
};

ExitStatus replay(const ReplayOptions& options);

}  // namespace kvassay::cli
