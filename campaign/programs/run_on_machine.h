// Carries out `kvassay exec`: it runs a user's command with its kernels on the PTX machine.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "campaign/exit_status.h"
#include "support/child_process.h"

namespace kvassay::campaign {

struct ExecOptions {
  support::Words command;
  std::optional<uint64_t> seed;
  std::string ptx_arch;
};

ExitStatus run_on_machine(const ExecOptions& options);

}  // namespace kvassay::campaign
