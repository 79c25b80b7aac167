#pragma once

#include "campaign/state/night_summary.h"
#include "support/xml.h"

namespace kvassay::cli::report {

// A card for each finding, with all that it takes to act on it.
Xml finding_cards(const Night& night);

}  // namespace kvassay::cli::report
