// Declares `kvassay reproducer`, which prints a bug report or a script for a case's fault.
#pragma once

#include <string>

#include "campaign/exit_status.h"
#include "campaign/workers/backend_choice.h"

namespace kvassay::cli {

struct ReproducerOptions {
  std::string path;
  campaign::BackendChoice backend;
  double timeout = 20;
  std::string out = "kvassay-out/reports";
  bool is_full = false;
};

campaign::ExitStatus print_reproducer(const ReproducerOptions& options);

}  // namespace kvassay::cli
