// Runs work on several threads at once.
#pragma once

#include <cstddef>
#include <functional>

namespace kvassay::support {

// Calls `work` with each number below `count`, all at once. Waits for all, and then throws what the
// first of them threw.
void on_threads(size_t count, const std::function<void(size_t)>& work);

// The number of cores on which this process is allowed to run.
int usable_cores();

}  // namespace kvassay::support
