#pragma once

#include <string_view>

#include "harness/specs/support.h"

namespace kvassay::harness {

// Whether a backend says that it takes a case. If it then skips the case, something that it owes
// has gone untested. `supports` is empty for a backend that is no plug-in. No kernel is run.
bool is_promised(const Case& call, std::string_view backend_name, const Supports& supports);

}  // namespace kvassay::harness
