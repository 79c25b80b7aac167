// Judges a plug-in's calls and errors by its promises, since it need not keep an op's whole
// contract.
#pragma once

#include <optional>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// Throws Unsupported if the kernel's promises do not cover this call.
void require_promise(const Support& support, const Layout& layout, const Result& oracle);

// Returns a fault if the kernel raised an error that it should not have, did not raise one that it
// should have, or raised the wrong one.
std::optional<Fault> check_raised(const Support& support, const Result& oracle,
                                  const std::optional<Raised>& raised);

}  // namespace kvassay::harness
