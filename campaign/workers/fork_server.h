// Importing PyTorch takes seconds, and a worker is started for every crash. So one process imports
// it, touches no GPU, and forks the workers, which this process then adopts as its own children.
#pragma once

#include <mutex>

#include "campaign/workers/worker_process.h"

namespace kvassay::cli {

class ForkServer {
 public:
  // `launcher` runs kvassay._fork_server. It must be made by the main thread, or would die with
  // another.
  explicit ForkServer(const Launcher& launcher);

  // Throws CannotRun.
  pid_t spawn(int socket, int output, int shared_file);

 private:
  std::mutex mutex_;
  WorkerProcess process_;
  bool has_started_ = false;
};

}  // namespace kvassay::cli
