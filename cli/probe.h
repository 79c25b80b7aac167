// `kvassay probe`: tells a script whether a backend or a plug-in can run here, and if not, why.
#pragma once

#include "campaign/exit_status.h"
#include "campaign/workers/backend_choice.h"

namespace kvassay::cli {

// Prints a JSON object whose "status" is "ready", "no_gpu" or "broken". With no choice, it probes
// the cuda backend.
campaign::ExitStatus run_probe(campaign::BackendChoice choice);

}  // namespace kvassay::cli
