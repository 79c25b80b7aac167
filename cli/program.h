#pragma once

#include <string_view>

#include "cli/worker_process.h"

namespace kvassay::cli {

// Runs a program with our own input and output, and gives waitpid()'s status. It dies with us.
// Throws CannotRun, with `remedy`, if it cannot be started.
int run_program(Words command, std::string_view remedy);

}  // namespace kvassay::cli
