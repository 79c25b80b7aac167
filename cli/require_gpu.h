#pragma once

#include <fmt/format.h>

#include "campaign/exit_status.h"
#include "campaign/workers/opened_backend.h"

namespace kvassay::cli {

// For --require-gpu. Throws CannotRun unless the backend's kernels run on a real GPU.
inline void require_gpu(const Backend& backend) {
  if (backend.runs_on == "cuda") return;
  throw CannotRun(fmt::format("a GPU is required, but the kernels would run on {} ({})",
                              backend.name, backend.device));
}

}  // namespace kvassay::cli
