#include "support/threads.h"

#include <sched.h>

#include <future>
#include <vector>

namespace kvassay::support {

void on_threads(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::future<void>> jobs(count);
  for (size_t i = 0; i < count; ++i) jobs[i] = std::async(std::launch::async, std::cref(work), i);
  for (const std::future<void>& job : jobs) job.wait();
  for (std::future<void>& job : jobs) job.get();
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace kvassay::support
