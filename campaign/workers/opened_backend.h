#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "campaign/exit_status.h"
#include "campaign/workers/worker_process.h"
#include "fuzz/protocol.h"
#include "harness/specs/support.h"

namespace kvassay::cli {

inline constexpr std::array<std::string_view, 3> kBackendNames{"reference", "emulator", "cuda"};

// What the user has asked for: at most one of the two.
struct BackendChoice {
  std::string name = {};
  std::string plugin = {};
  std::string gpu = {};       // If set, the workers' CUDA_VISIBLE_DEVICES.
  int64_t worker_memory = 0;  // If set, replaces the default of Launcher::worker_memory.
};

struct Backend {
  bool is_plugin() const { return !supports.empty(); }
  bool is_held_to(const harness::Op& op, std::string_view rule) const;  // A plug-in may opt out.

  std::string name;
  std::string device;
  std::string runs_on;
  std::string flags;  // Choose it again, in a shell.
  Launcher launcher;
  harness::Supports supports;  // A plug-in's.
  int visible_gpus = 0;
};

// This machine has no GPU that the backend may use, or kvassay was built without CUDA. A GPU that
// is there and does not work is a plain CannotRun, and never a reason to test something else.
class NoGpu : public CannotRun {
 public:
  using CannotRun::CannotRun;
};

// With no choice, `cuda`, or `emulator` if that throws NoGpu. Throws CannotRun.
Backend open_backend(const BackendChoice& choice);

// Those named, or else all that it has kernels for. Throws CannotRun.
std::vector<const harness::Op*> ops_to_test(const std::vector<std::string>& names,
                                            const Backend& backend);

// Waits until a new worker is ready. Throws CannotRun.
void give_job(WorkerProcess& worker, const Backend& backend, const fuzz::Job& job);

int usable_cores();
// `requested` if that is set; else one for a GPU, which processes have to take turns at, and for
// the other backends one for each core that this process may use.
int job_count(const Backend& backend, int requested);

}  // namespace kvassay::cli
