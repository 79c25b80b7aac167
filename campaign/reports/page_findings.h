// Writes the part of the HTML report that shows the findings.
#pragma once

#include "campaign/state/night_summary.h"
#include "support/xml.h"

namespace kvassay::campaign::report {

// Returns a card for each finding, with everything that a reader needs to act on it.
support::Xml finding_cards(const NightSummary& night);

}  // namespace kvassay::campaign::report
