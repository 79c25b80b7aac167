#pragma once

#include <string>

namespace kvassay::cli {

// docs/errors.md: every rule, under its cause and its fix. Throws std::logic_error for a rule
// without them.
std::string error_manual();

}  // namespace kvassay::cli
