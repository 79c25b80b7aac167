// Declares `kvassay replay`, which runs case files and prints a result for each.
#pragma once

#include <string>
#include <vector>

#include "campaign/exit_status.h"
#include "campaign/workers/backend_choice.h"
#include "harness/files/case_file.h"

namespace kvassay::cli {

struct ReplayOptions {
  std::vector<std::string> paths;
  campaign::BackendChoice backend;
  std::string sanitizer;
  int jobs = 0;
  double timeout = 60;
  int64_t max_memory = harness::kDefaultMaxMemory;
  int64_t repeats = 1;
  // Cases that the backend does not promise to support may be skipped, and the run can still pass.
  bool only_promised = false;
  bool requires_gpu = false;
  bool every_variant = false;
  bool exact_allocations = false;
  bool verbose = false;
};

campaign::ExitStatus run_replay(const ReplayOptions& options);

}  // namespace kvassay::cli
