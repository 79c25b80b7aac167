// Scripts that show a fault of a Python kernel without kvassay.
#pragma once

#include <string>

#include "cli/case_runner.h"
#include "cli/exit_status.h"
#include "harness/cases/case.h"

namespace kvassay::cli {

// Empty if the backend is no Python plug-in, or no script can make the call.
std::string reproducer_for(const harness::Case& call, const harness::Fault& fault,
                           CaseRunner& runner);

struct ReproducerOptions {
  std::string path;
  std::string plugin;
  double timeout = 20;
};

ExitStatus print_reproducer(const ReproducerOptions& options);

}  // namespace kvassay::cli
