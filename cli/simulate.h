// Declares `kvassay simulate`, which runs the guard in a simulated engine.
#pragma once

#include <optional>
#include <string>

#include "campaign/exit_status.h"
#include "campaign/workers/backend_choice.h"
#include "property_tests/simulator/scenario.h"

namespace kvassay::cli {

struct SimulateOptions {
  campaign::BackendChoice backend;
  std::string fault = "none";
  int64_t steps = 1000;
  std::optional<uint64_t> seed;
  int64_t runs = 0;       // 0 if --runs was not given.
  simulation::Site site;  // Its group and half are set from the next two members.
  std::string group;
  std::string half;
  int64_t fuzz_seconds = 0;
  std::string schedule;  // In hex.
  std::string command;   // How the user runs kvassay, ready for a shell.
};

campaign::ExitStatus run_simulate(const SimulateOptions& options);

}  // namespace kvassay::cli
