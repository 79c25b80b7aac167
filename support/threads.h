// Runs work on several threads at once.
#pragma once

#include <cstddef>
#include <functional>

namespace kvassay::support {

// Calls `work` with each number below `count`, each on its own thread. Waits for all of them, and
// then rethrows the first exception.
void on_threads(size_t count, const std::function<void(size_t)>& work);

// The number of cores on which this process is allowed to run.
int usable_cores();

}  // namespace kvassay::support
