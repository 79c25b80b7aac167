// Learns what no single call shows of a reference, by running it on some generated calls.
#pragma once

#include <string>
#include <vector>

#include "harness/declared/spec.h"
#include "harness/declared/user_reference.h"

namespace kvassay::harness {

struct Survey {
  // The results that it only copies or selects. An attention over a single key gives that key's
  // value too, and yet a kernel computes it.
  std::vector<std::string> copies;
  // Unless it is empty, why a wrong kernel could pass. It goes on from "the reference".
  std::string mistake;
};

Survey survey_reference(const Spec& spec, const UserReference& reference);

}  // namespace kvassay::harness
