// What the guard refuses. All of these throw Error, and allocate nothing if they do not.
#pragma once

#include "guard/guard.h"

namespace kvassay::guard {

// Returns it with only the layers that are hashed. Each is 2-D bytes with all of its sizes set, and
// its read_bytes is what is hashed of a slot, whatever the hash mode.
GuardConfig checked(GuardConfig config);

void check(const GuardBatch& batch, const GuardConfig& config);
void check(const GuardTokens& tokens, const GuardConfig& config);
void check(const GuardCache& cache, const GuardConfig& config);

// `name` is "{argument}.{check}".
[[noreturn]] void refuse(const std::string& name, const std::string& message);

}  // namespace kvassay::guard
