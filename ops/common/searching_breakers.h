#pragma once

#include <string>
#include <vector>

#include "core/rules.h"
#include "harness/generation/breakers.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

// Adds a breaker for each rule, which changes the rule's argument at random and succeeds if that
// rule is then the first to break. That shows that the rule can fire. The expected message comes
// from the rule itself, so it is the corpus that checks the documented wording.
void add_searching_breakers(const std::vector<Rule>& rules, Breakers& breakers);
// Changes one argument of a call in a way that often breaks the rule with this check.
void attack(Case& call, const std::string& argument, const std::string& check, Draw& draw);

}  // namespace kvassay::ops
