#include "support/threads.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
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

int affordable_workers(int64_t worker_bytes) {
  int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (int64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    memory = std::min(memory, limit);
  return static_cast<int>(std::clamp<int64_t>(memory / worker_bytes, 1, usable_cores()));
}

}  // namespace kvassay::support
