#include "campaign/workers/worker_watch.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "fuzz/shared_memory.h"
#include "support/process_tree.h"

namespace kvassay::campaign {
namespace {

// While a kernel runs, the harness holds several copies of the call's tensors, and 32 bytes of
// error bounds for each element of a float result. The allocator may keep that memory afterwards.
constexpr int64_t kBytesHeldPerTensorByte = 24;
// A kernel in plain PyTorch or NumPy makes temporary tensors, such as attention's scores, that can
// be far larger than its arguments. It may take this much, up to the job's limit for a case.
constexpr int64_t kMostBytesPerTensorByte = 256;
// What an import, a compiler or the reference may take beyond a kernel's limit.
constexpr int64_t kSpareBytes = int64_t{8} << 30;

constexpr support::Seconds kSampleInterval(0.02);
constexpr support::Seconds kHelperInterval(0.25);  // Listing them reads a file for each thread.

int64_t room_for_tensors(const harness::KernelActivity& activity, int64_t case_memory) {
  const int64_t dense = activity.most_dense_bytes;
  return activity.sparse_bytes +
         std::clamp(case_memory, kBytesHeldPerTensorByte * dense, kMostBytesPerTensorByte * dense);
}

}  // namespace

WorkerWatch::WorkerWatch(pid_t worker, int64_t kernel_memory)
    : worker_(worker),
      kernel_memory_(kernel_memory),
      activity_file_(memfd_create("kernel-activity", MFD_CLOEXEC), "memfd_create"),
      activity_(fuzz::map_shared<harness::KernelActivity>(activity_file_.get())) {}

void WorkerWatch::note_loaded(int64_t case_memory) {
  case_memory_ = case_memory;
  helpers_listed_ = {};
  held_when_loaded_ = std::max(support::memory_held_by(worker_), largest_helper());
  last_sample_ = {.held = held_when_loaded_};
}

void WorkerWatch::look(int64_t case_number) {
  const support::Clock::time_point now = support::Clock::now();
  // A long gap between two looks means that the whole machine or run was suspended.
  time_on_step_ +=
      std::min<support::Seconds>(now - std::exchange(last_look_, now), support::Seconds(1));
  const int64_t step = activity_->step;
  const int64_t reference_runs = activity_->reference_runs;
  if (step != step_ || case_number != case_number_ || reference_runs != reference_runs_)
    time_on_step_ = {};
  reference_runs_ = reference_runs;
  step_ = step;
  case_number_ = case_number;
  compile_time_ = support::Seconds(activity_->compile_time.load());
}

std::optional<harness::Fault> WorkerWatch::as_crash_of_reference(harness::Fault death) const {
  const auto& text = activity_->reference_call;
  const std::string call(text.begin(), std::ranges::find(text, '\0'));
  if (call.empty()) return std::nullopt;
  death.what = "the reference crashed: " + death.what;
  death.details += (death.details.empty() || death.details.ends_with('\n') ? "" : "\n") +
                   ("in a call with " + call);
  return death;
}

bool WorkerWatch::is_past(const Timeouts& timeouts) const {
  if (!is_in_kernel()) return time_on_step_ > timeouts.reference;
  return time_on_step_ >
         timeouts.kernel + (timeouts.waits_for_compilers ? compile_time_ : support::Seconds(0));
}

// Each process is measured alone. A sum would count the pages that forked processes share twice.
int64_t WorkerWatch::largest_helper() {
  if (support::Clock::now() - helpers_listed_ > kHelperInterval) {
    helpers_ = support::process_tree(worker_);
    helpers_.erase(helpers_.begin());
    helpers_listed_ = support::Clock::now();
  }
  int64_t largest = 0;
  for (const pid_t helper : helpers_) largest = std::max(largest, support::memory_held_by(helper));
  return largest;
}

int64_t WorkerWatch::allowed_outside_kernels() const {
  return held_when_loaded_ + kernel_memory_ + kSpareBytes + case_memory_ + activity_->sparse_bytes;
}

std::optional<MemoryExcess> WorkerWatch::find_memory_excess(bool is_idle) {
  if (support::Clock::now() - last_sample_.time < kSampleInterval) return std::nullopt;
  // The worker runs on meanwhile. Memory that it holds both before and after its activity is read
  // cannot belong to a larger case that has just ended, or that is just starting.
  const int64_t held_first = support::memory_held_by(worker_);
  const int64_t step = activity_->step;
  const bool is_compiling = activity_->compile_time > 0;
  const int64_t allowed_in_kernels =
      held_when_loaded_ + kernel_memory_ + room_for_tensors(*activity_, case_memory_);
  const int64_t own = std::min(held_first, support::memory_held_by(worker_));
  const int64_t held = std::max(own, largest_helper());

  if (step != last_sample_.step) held_before_step_ = last_sample_.held;
  last_sample_ = {support::Clock::now(), step, held};
  const bool is_kernels_fault = step % 2 == 1 || (is_idle && step > 0);
  // While a call may be compiling, a child process of the worker is assumed to be the compiler, and
  // gets the looser limit.
  const bool is_strict = is_kernels_fault && (!is_compiling || own > allowed_in_kernels);
  const int64_t allowed = is_strict ? allowed_in_kernels : allowed_outside_kernels();
  if (held <= allowed) return std::nullopt;
  return MemoryExcess{.is_kernels_fault = is_kernels_fault,
                      .held = held,
                      .allowed = allowed,
                      .calls = (step + 1) / 2,
                      .is_leak = held_before_step_ - held_when_loaded_ > held - held_before_step_};
}

}  // namespace kvassay::campaign
