#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "cli/worker_process.h"
#include "fuzz/protocol.h"

namespace kvassay::cli {

inline constexpr std::array<std::string_view, 3> kBackendNames{"reference", "emulator", "cuda"};

struct Backend {
  std::string name;
  std::string device;
  Words command;  // Starts a worker.
};

// With no name, `cuda` if a GPU answers and else `emulator`. Throws CannotRun.
Backend open_backend(std::string_view name);

// A worker that is ready, and has been given its job. Throws CannotRun.
std::unique_ptr<WorkerProcess> start_worker(const Backend& backend, const fuzz::Job& job);

// `requested` if that is set; else one for a GPU, which processes have to take turns at, and for
// the other backends one for each core that this process may use.
int job_count(const Backend& backend, int requested);

}  // namespace kvassay::cli
