// Declares `kvassay reproducer`, which prints a Python script that shows a case's fault.
#pragma once

#include <string>

#include "campaign/exit_status.h"
#include "campaign/workers/backend_choice.h"

namespace kvassay::cli {

struct ReproducerOptions {
  std::string path;
  campaign::BackendChoice backend;
  double timeout = 20;
};

campaign::ExitStatus print_reproducer(const ReproducerOptions& options);

}  // namespace kvassay::cli
