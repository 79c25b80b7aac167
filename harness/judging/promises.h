// A plug-in is held only to what it has promised.
#pragma once

#include <optional>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// Throws Unsupported unless the kernel has promised something of this call.
void require_promise(const Support& support, const Layout& layout, const Result& oracle);

// Nothing if the kernel raised, or did not, as it should.
std::optional<Fault> check_raised(const Support& support, const Result& oracle,
                                  const std::optional<Raised>& raised);

}  // namespace kvassay::harness
