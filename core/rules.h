#pragma once

#include "core/rule_set.h"

namespace kvassay {

// The rules of the op that takes `Args`. Each op's source file defines its own.
template <class Args>
const RuleSet<Args>& rules_of();

// Throws the Error of the first rule that the call breaks.
template <class Args>
void check(const Args& args) {
  rules_of<Args>().check(args);
}

}  // namespace kvassay
