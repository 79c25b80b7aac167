// Writes the manual's page of errors, which `kvassay errors --markdown` prints.
#pragma once

#include <string>
#include <vector>

#include "core/rules.h"

namespace kvassay::campaign {

// Returns the text of docs/errors.md, which lists every rule under its cause and its fix. Throws
// std::logic_error if a rule has no such advice.
std::string error_manual(const std::vector<Rule>& rules);

}  // namespace kvassay::campaign
