// Writes the part of the HTML report that shows the findings.
#pragma once

#include "campaign/state/night_summary.h"
#include "support/xml.h"

namespace kvassay::campaign::report {

// A card for each finding, with all that it takes to act on it.
support::Xml finding_cards(const NightSummary& night);

}  // namespace kvassay::campaign::report
