// Finds the earlier call that a failure needs, for a kernel that keeps state from call to call.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "campaign/findings/failure.h"
#include "harness/specs/support.h"

namespace kvassay::campaign {

struct FailingSequence {
  Failure failure;   // Its case holds the earlier call, and then the one that fails.
  std::string need;  // Such as "an earlier call with another softmax_scale".
};

// `run_afresh` runs a case in a new worker, and returns its failure. It returns nothing if the case
// passes, or once the time is up.
std::optional<FailingSequence> find_earlier_call(
    const Failure& failure, const harness::Support& support,
    const std::function<std::optional<Failure>(const harness::Case&)>& run_afresh);

}  // namespace kvassay::campaign
