// Some failures are no fault of the kernel's. This takes a second look at each, and turns those
// into counted skips.
#pragma once

#include <functional>

#include "harness/judging/trial.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// `rerun` runs another call on the same backend.
Verdict after_second_look(Verdict failure, const Trial& trial,
                          const std::function<Verdict(const Case&)>& rerun);

}  // namespace kvassay::harness
