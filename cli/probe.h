// `kvassay probe`: tells a script whether a backend or a plug-in can run here, and if not, why.
#pragma once

#include "cli/backends.h"
#include "cli/exit_status.h"

namespace kvassay::cli {

// Prints a JSON object whose "status" is "ready", "no_gpu" or "broken". With no choice, it probes
// the cuda backend.
ExitStatus run_probe(BackendChoice choice);

}  // namespace kvassay::cli
