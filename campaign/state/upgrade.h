// Reads what the first release stored. Its files have the same format names as today's, and lack
// the keys that have been added since.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "campaign/state/night_summary.h"

namespace kvassay::campaign {

// Adds the missing keys, and marks as breakdowns the gaps that now make a night incomplete.
void upgrade_summary(nlohmann::json& root);
// Adds the missing keys. Returns false if the history needed no upgrade.
bool upgrade_history(nlohmann::json& root);
// Gives a finding that has no recorded cause the one that its case suggests.
void presume_missing_cause(Record& record);

}  // namespace kvassay::campaign
