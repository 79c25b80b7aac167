#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "cli/backends.h"
#include "cli/findings.h"
#include "fuzz/fuzz_state.h"

namespace kvassay::cli {

// One of a run's parallel jobs: a fuzzing worker, replaced each time that it dies.
class FuzzSlot {
 public:
  // `generator` must be the same as the worker's own. The job's seed leads to each worker's.
  FuzzSlot(const Backend& backend, const harness::CaseGenerator& generator, fuzz::Job job,
           Seconds timeout);

  // Starts a worker if one is due, and sees whether the running one has failed. Throws CannotRun.
  std::optional<Failure> tend(const std::vector<Finding>& known);
  void ask_to_stop() { state_->should_stop = true; }
  bool has_stopped() const { return state_->should_stop && !worker_; }
  const fuzz::FuzzState& state() const { return *state_; }

 private:
  using Clock = std::chrono::steady_clock;

  void start(const std::vector<Finding>& known);
  bool is_stuck();
  Failure retire(harness::Fault fault);

  const Backend& backend_;
  const harness::CaseGenerator& generator_;
  fuzz::Job job_;
  harness::Draw seeds_;
  Seconds timeout_;
  FileDescriptor state_file_;
  std::shared_ptr<fuzz::FuzzState> state_;
  std::unique_ptr<WorkerProcess> worker_;
  int64_t last_input_ = 0;
  Clock::time_point last_look_;
  Seconds time_on_input_{0};
};

}  // namespace kvassay::cli
