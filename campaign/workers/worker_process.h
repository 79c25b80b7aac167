// Starts one worker, exchanges messages with it, and ends it if it takes too much time or memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "campaign/workers/launcher.h"
#include "campaign/workers/worker_watch.h"
#include "fuzz/channel.h"
#include "fuzz/protocol.h"
#include "support/child_process.h"

namespace kvassay::campaign {

class WorkerProcess {
 public:
  // The worker finds `shared_file` at fuzz::kStateFile.
  explicit WorkerProcess(const Launcher& launcher, int shared_file = -1);

  fuzz::Channel channel() const { return fuzz::Channel(socket_.get()); }

  // Waits up to `time` for the first message of a new worker, or for its death, and tells whether
  // either has come. Throws CannotRun if the worker has taken too long or too much memory to start,
  // or if the command has been interrupted.
  bool has_started_within(support::Seconds time);
  // Call this after the worker's greeting has been received.
  void send_job(const fuzz::Job& job);

  // Call this many times a second while the worker runs cases; `case_number` must change with each
  // case. If the worker is past a limit, this ends it and gives the verdict on its case: a failure
  // if a kernel was running, and a skip if the reference was or the command has been interrupted.
  std::optional<harness::Verdict> enforce_time_and_memory(int64_t case_number,
                                                          const Timeouts& timeouts);
  // Call this between two cases, as enforce_time_and_memory() never sees those that end quickly. It
  // gives a fault if the kernels have left the worker past its memory limit.
  std::optional<harness::Fault> find_leak();
  const WorkerWatch& watch() const { return watch_; }

  // Waits for a worker that is exiting, and kills it if that takes too long. Returns waitpid()'s
  // status.
  int finish();
  std::string output() const { return process_.output(); }

 private:
  WorkerProcess(const Launcher& launcher, int shared_file,
                std::pair<support::FileDescriptor, support::FileDescriptor> sockets);

  // Ends the worker with `signal`. SIGABRT makes it print its stack first.
  void end_with(int signal);
  harness::Verdict skip_case(std::string reason);

  support::FileDescriptor socket_;
  support::ChildProcess process_;
  WorkerWatch watch_;
  support::Clock::time_point started_ = support::Clock::now();
};

}  // namespace kvassay::campaign
