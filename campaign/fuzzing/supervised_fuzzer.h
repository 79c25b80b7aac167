// Keeps one fuzzing worker running: it collects its failures, and replaces it whenever it dies.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "campaign/findings/failure.h"
#include "campaign/workers/opened_backend.h"
#include "campaign/workers/worker_process.h"
#include "fuzz/fuzz_state.h"

namespace kvassay::campaign {

// The kind of call that killed a worker, and the time that was lost.
struct Death {
  size_t family;
  support::Seconds cost;
};

// The kinds of call that workers skip for a while, because they have killed a worker. Otherwise one
// easy crash would end each worker before it had got far with anything else.
struct Backoff {
  struct Pause {
    int deaths = 0;
    support::Clock::time_point until;
  };

  void add(const Death& death);

  std::map<size_t, Pause> by_family;
};

// A run has one of these for each of its parallel jobs.
class SupervisedFuzzer {
 public:
  struct News {
    std::vector<Failure> failures;
    std::optional<Death> death;
    std::vector<fuzz::Reply> inputs;  // Those worth keeping, if the job asks for them.
  };

  // `generator` must be the same as the worker's own. Each worker's seed comes from the job's.
  SupervisedFuzzer(const OpenedBackend& backend, const harness::CaseGenerator& generator,
                   fuzz::Job job, support::Seconds timeout);

  // Starts a worker if one is due, and reads the messages of the running one. Never waits for a
  // worker to start. Throws CannotRun.
  News poll();
  void apply(const Backoff& backoff);
  // While an op is waiting, the worker skips its calls.
  void set_waiting(std::string_view op, bool waits) {
    state_->is_waiting.at(fuzz::op_index(op)) = waits;
  }
  void ask_to_stop() { state_->should_stop = true; }
  bool is_in_long_first_call() const {
    return worker_ && worker_->watch().may_be_compiling() &&
           worker_->watch().time_on_step() > support::Seconds(0.5);
  }
  void stop_compiling() {
    if (is_in_long_first_call()) worker_.reset();
  }
  // Ends the worker if it is in a large call, which can take many seconds to judge. This is for a
  // run that has been asked to stop.
  void drop_large_call() {
    if (state_->is_in_case && state_->attempt.call.large) worker_.reset();
  }
  // How long the kernel has been running on the current case, unless that is a large call.
  support::Seconds time_in_case() const {
    return worker_ && worker_->watch().is_in_kernel() && !is_in_long_first_call() &&
                   !state_->attempt.call.large
               ? worker_->watch().time_on_step()
               : support::Seconds(0);
  }
  bool has_begun() const { return state_->cases_begun > 0; }
  bool has_stopped() const { return state_->should_stop && !worker_; }
  const fuzz::FuzzState& state() const { return *state_; }

 private:
  void start();
  void give_job_when_ready();
  // Whether smaller calls were so quick that this large one could reach the timeout only by
  // hanging.
  bool expects_quick_large_call() const;
  void enforce_time_and_memory(News& news);
  harness::Intent current_intent() const { return generator_->intent_of(state_->attempt.call); }
  Failure failure_in(const fuzz::Attempt& attempt) const;
  Death death_in(const harness::Case& call);
  void retire(harness::Fault fault, News& news);
  // Counts a case whose worker died before it could count the case itself.
  void count(const harness::Case& call, const harness::Verdict& verdict);

  const OpenedBackend& backend_;
  std::shared_ptr<const harness::CaseGenerator> generator_;  // Failures keep it alive.
  fuzz::Job job_;
  harness::Draw seeds_;
  support::Seconds timeout_;
  support::FileDescriptor state_file_;
  std::shared_ptr<fuzz::FuzzState> state_;
  std::unique_ptr<WorkerProcess> worker_;
  bool has_job_ = false;
  support::Seconds start_up_{0};
  support::Clock::time_point started_;
};

}  // namespace kvassay::campaign
