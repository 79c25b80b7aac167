#pragma once

#include <optional>

#include "harness/cases/case.h"

namespace kvassay::harness {

struct Screening {
  std::optional<Error> refusal = {};
  bool has_bad_data = false;
};

// Finds out whether a call is valid, in time that grows only with its size. Running the reference
// would tell that too, but can take minutes for a large call.
Screening screen(const Case& call);

}  // namespace kvassay::harness
