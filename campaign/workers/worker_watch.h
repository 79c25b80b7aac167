// Measures the time and the memory that a worker takes, and separates the kernel's share from the
// rest.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "harness/backends/fault.h"
#include "harness/backends/kernel_call.h"
#include "support/deadline.h"
#include "support/file_descriptor.h"

namespace kvassay::campaign {

struct Timeouts {
  support::Seconds kernel;              // For each call of a kernel.
  support::Seconds reference = kernel;  // For the work before, between or after those calls.
  // Whether a call that may have to compile gets extra time for that.
  bool waits_for_compilers = true;
};

// A worker that holds more memory than it may.
struct MemoryExcess {
  bool is_kernels_fault;  // False if the reference or an import took the memory.
  int64_t held;
  int64_t allowed;
  int64_t calls;  // The number of kernel calls since the worker started.
  bool is_leak;   // Most of the growth came before the current call.
};

class WorkerWatch {
 public:
  // Kernels may add `kernel_memory` bytes to what the worker holds once it has loaded them.
  WorkerWatch(pid_t worker, int64_t kernel_memory);

  // The file in which the worker is to publish its KernelActivity.
  int activity_file() const { return activity_file_.get(); }
  // The worker has loaded its kernels, and will be given cases of up to `case_memory` bytes.
  void note_loaded(int64_t case_memory);

  // Brings the time up to date. `case_number` must change whenever the worker starts a case. A step
  // is a call of a kernel, a run of a user's reference, or the work before, between or after those.
  void look(int64_t case_number);
  support::Seconds time_on_step() const { return time_on_step_; }
  bool is_in_kernel() const { return step_ % 2 == 1; }
  bool waits_for_gpu() const { return activity_->waits_for_gpu; }
  // For a worker that has died. If it died inside a user's reference, returns `death` reworded as a
  // crash of that reference.
  std::optional<harness::Fault> as_crash_of_reference(harness::Fault death) const;
  bool may_be_compiling() const { return is_in_kernel() && compile_time_ > support::Seconds(0); }
  bool is_past(const Timeouts& timeouts) const;

  // Pass `is_idle` between cases. No reference is running then, so any excess is memory that the
  // kernels have left behind.
  std::optional<MemoryExcess> find_memory_excess(bool is_idle = false);

 private:
  int64_t largest_helper();
  int64_t allowed_outside_kernels() const;

  pid_t worker_;
  int64_t kernel_memory_;
  support::FileDescriptor activity_file_;
  std::shared_ptr<const harness::KernelActivity> activity_;

  int64_t case_number_ = -1;
  int64_t reference_runs_ = 0;
  int64_t step_ = 0;
  support::Seconds compile_time_{0};
  support::Seconds time_on_step_{0};
  support::Clock::time_point last_look_;

  int64_t case_memory_ = 0;
  int64_t held_when_loaded_ = 0;
  struct Sample {
    support::Clock::time_point time;
    int64_t step = 0;
    int64_t held = 0;
  } last_sample_;
  int64_t held_before_step_ = 0;
  std::vector<pid_t> helpers_;  // The processes that the worker has started.
  support::Clock::time_point helpers_listed_;
};

}  // namespace kvassay::campaign
