// Starts Python workers quickly, by forking them from a process that has imported PyTorch.
//
// The import takes seconds, and every crash needs a new worker. So one process imports it, touches
// no GPU, and forks the workers, which the command then adopts as its own children.
#pragma once

#include <mutex>

#include "campaign/workers/launcher.h"
#include "campaign/workers/worker_process.h"

namespace kvassay::campaign {

class ForkServer {
 public:
  // `launcher` runs kvassay._fork_server. Call this on the main thread, because a child process is
  // killed when the thread that started it ends.
  explicit ForkServer(const Launcher& launcher);

  // Throws CannotRun.
  pid_t spawn(int socket, int output, int shared_file);

 private:
  std::mutex mutex_;
  WorkerProcess process_;
  bool has_started_ = false;
};

}  // namespace kvassay::campaign
