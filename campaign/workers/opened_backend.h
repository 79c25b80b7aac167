// Opens the backend or the plug-in that a user has chosen, and tells what can be tested on it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "campaign/workers/backend_choice.h"
#include "campaign/workers/launcher.h"
#include "harness/specs/backend_abilities.h"
#include "harness/specs/support.h"
#include "support/cannot_run.h"

namespace kvassay::fuzz {
struct Job;
}

namespace kvassay::campaign {

class WorkerProcess;

// A backend or a plug-in whose worker has been started once, and has said what it is.
struct OpenedBackend {
  bool is_plugin() const { return !supports.empty(); }
  bool is_python_plugin() const;
  // The abilities of the place where the backend's kernels run.
  harness::BackendAbilities abilities() const { return harness::abilities_of(runs_on); }
  // Whether the backend must refuse the calls that break this rule. A plug-in may opt out of that.
  bool is_held_to(const harness::Op& op, std::string_view rule) const;

  std::string name;
  std::string device;
  // The backend's own name or, for a plug-in, the place where its tensors lie.
  std::string runs_on;
  std::string flags;  // The options that select this backend again, quoted for a shell.
  Launcher launcher;
  harness::Supports supports;  // What a plug-in promises, by op. Empty for other backends.
  int visible_gpus = 0;
  int64_t spare_gpu_bytes = 0;  // What was free for further workers when it was opened.
};

// Thrown if this machine has no GPU that the backend may use, or if kvassay was built without CUDA.
// A GPU that is there but does not work gives a plain CannotRun, and is never a reason to test
// something else.
class NoGpu : public support::CannotRun {
 public:
  using support::CannotRun::CannotRun;
};

// With no choice, this opens `cuda`, or `emulator` if there is no GPU. Throws CannotRun.
OpenedBackend open_backend(const BackendChoice& choice);

// For --require-gpu. Throws CannotRun unless the backend's kernels run on a real GPU.
void require_gpu(const OpenedBackend& backend);

// The ops with these names, in their usual order, or all ops if there are no names. A plug-in's
// own ops are known once it has been opened. Throws CannotRun for an unknown name.
std::vector<const harness::Op*> select_ops(const std::vector<std::string>& names);
// Like select_ops(), but leaves out the ops for which a plug-in has no kernel. Throws CannotRun if
// `names` includes one of those.
std::vector<const harness::Op*> ops_to_test(const std::vector<std::string>& names,
                                            const OpenedBackend& backend);

// Waits until a new worker is ready, and sends it its job. Throws CannotRun.
void give_job(WorkerProcess& worker, const OpenedBackend& backend, const fuzz::Job& job);

// How many workers to run at once. Unless a number is `requested`, a GPU gets one, because
// processes have to take turns on it, and any other backend gets one for each usable core.
int job_count(const OpenedBackend& backend, int requested);

// How many fuzzers one GPU gets, if `gpus` of them share the host. A Python plug-in spends most of
// its time on the CPU, compiling and in its reference, so it gets several, within `most_in_all`
// unless that is 0. There is room on the GPU for only the first of them to make large calls.
int fuzzers_on_gpu(const OpenedBackend& backend, int64_t gpus = 1, int most_in_all = 0);

}  // namespace kvassay::campaign
