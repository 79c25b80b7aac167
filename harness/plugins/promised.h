#pragma once

#include <string_view>

#include "harness/specs/support.h"

namespace kvassay::harness {

// Whether a backend claims to support a case. If it then skips the case, the run is incomplete.
// `supports` is empty unless the backend is a plug-in. This runs no kernel.
bool is_promised(const Case& call, std::string_view backend_name, const Supports& supports);

}  // namespace kvassay::harness
