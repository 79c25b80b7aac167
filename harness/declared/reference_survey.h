// Runs a user's reference on some generated calls, to learn what no single call can show about it.
#pragma once

#include <string>
#include <vector>

#include "harness/declared/spec.h"
#include "harness/declared/user_reference.h"

namespace kvassay::harness {

struct Survey {
  // The results that the reference only copies or selects from its inputs, and that must therefore
  // be exact. One call cannot tell: attention over a single key also returns an input value, yet a
  // kernel computes it.
  std::vector<std::string> copies;
  // A mistake in the reference that could let a wrong kernel pass, or empty. The text continues
  // "the reference ...".
  std::string mistake;
};

Survey survey_reference(const Spec& spec, const UserReference& reference);

}  // namespace kvassay::harness
