// Checks the guard's settings and calls. These functions throw Error for a broken rule, and the
// checks of calls allocate nothing otherwise.
#pragma once

#include "core/rules.h"
#include "guard/guard.h"

namespace kvassay::guard {

// Checks the config, and returns it with only the layers that are hashed. Each layer becomes a 2-D
// tensor of bytes with all of its sizes set. Its read_bytes is then the number of bytes hashed in
// each slot, whatever the hash mode.
GuardConfig checked(GuardConfig config);

void check(const GuardBatch& batch, const GuardConfig& config);
void check(const GuardTokens& tokens, const GuardConfig& config);
void check(const GuardCache& cache, const GuardConfig& config);

std::vector<Rule> rules_of_calls();

// Throws the error of one of kOwnRules.
[[noreturn]] void refuse(const std::string& name, const std::vector<std::string>& values = {});

}  // namespace kvassay::guard
