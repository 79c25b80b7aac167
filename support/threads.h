#pragma once

#include <functional>
#include <future>
#include <vector>

namespace kvassay::cli {

// Calls `work` with each number below `count`, all at once. Waits for all, and then throws what the
// first of them threw.
inline void on_threads(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::future<void>> jobs(count);
  for (size_t i = 0; i < count; ++i) jobs[i] = std::async(std::launch::async, std::cref(work), i);
  for (const std::future<void>& job : jobs) job.wait();
  for (std::future<void>& job : jobs) job.get();
}

}  // namespace kvassay::cli
