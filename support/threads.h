// Runs work on several threads at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace kvassay::support {

// Calls `work` with each number below `count`, each on its own thread. Waits for all of them, and
// then rethrows the first exception.
void on_threads(size_t count, const std::function<void(size_t)>& work);

// The number of cores on which this process is allowed to run.
int usable_cores();

// How many workers of this size the machine has both cores and memory for, but at least one. A
// container may see far more cores than it has memory for.
int affordable_workers(int64_t worker_bytes);

}  // namespace kvassay::support
