// Declares `kvassay shrink`, which makes a failing case as small as it can.
#pragma once

#include <string>

#include "campaign/exit_status.h"
#include "campaign/findings/examiner.h"
#include "harness/files/case_file.h"

namespace kvassay::cli {

struct ShrinkOptions {
  std::string path;
  std::string out;
  campaign::BackendChoice backend;
  campaign::ExaminationTimes times;
  int64_t max_memory = harness::kDefaultMaxMemory;
};

campaign::ExitStatus run_shrink(const ShrinkOptions& options);

}  // namespace kvassay::cli
