// Describes how a backend's workers are started, and how much memory they may take.
#pragma once

#include <cstdint>
#include <memory>

#include "support/child_process.h"

namespace kvassay::campaign {

class ForkServer;

// How much a worker's memory may grow after it has loaded its kernels. A GPU's worker gets more,
// because GPU libraries load their code on first use, and because a GPU has only one worker.
inline constexpr int64_t kDefaultWorkerMemory = int64_t{2} << 30;
inline constexpr int64_t kDefaultGpuWorkerMemory = int64_t{8} << 30;

inline constexpr support::Seconds kStartUpTime(600);  // A plug-in may compile when it is loaded.

// A worker is forked by `server` if there is one, and is otherwise started by running `command`.
struct Launcher {
  support::Words command;
  std::shared_ptr<ForkServer> server = {};
  support::Environment environment = {};
  int64_t worker_memory = kDefaultWorkerMemory;
};

}  // namespace kvassay::campaign
