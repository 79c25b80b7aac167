// Carries out `kvassay fuzz`: it fuzzes, examines the failures, and saves and prints a summary.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "campaign/exit_status.h"
#include "campaign/workers/backend_choice.h"

namespace kvassay::campaign {

struct FuzzOptions {
  std::string command;  // How the user runs kvassay, ready for a shell.
  double time = 60;
  std::vector<std::string> ops;
  BackendChoice backend;
  std::optional<uint64_t> seed;
  int jobs = 0;
  double timeout = 20;
  double shrink_time = 30;
  bool stops_at_first = false;
  bool goes_on_until_tested = false;  // Past `time`, while an op has had too few valid calls.
  bool requires_gpu = false;
  std::string out = "kvassay-out";
};

ExitStatus run_fuzz(const FuzzOptions& options);

}  // namespace kvassay::campaign
