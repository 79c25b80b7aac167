// Carries out `kvassay nightly`: it runs the stages, judges their results, and writes the reports.
#pragma once

#include "campaign/exit_status.h"
#include "campaign/stages/night_options.h"

namespace kvassay::campaign {

ExitStatus run_night(const NightOptions& options);

}  // namespace kvassay::campaign
