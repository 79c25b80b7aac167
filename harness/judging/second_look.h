// Turns a failure into a counted skip if it is not the kernel's fault, for example when a plug-in
// refuses a call that it never promised to support.
#pragma once

#include <functional>

#include "harness/judging/trial.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// `rerun` runs another call on the same backend.
Verdict after_second_look(Verdict failure, const Trial& trial,
                          const std::function<Verdict(const Case&)>& rerun);

}  // namespace kvassay::harness
