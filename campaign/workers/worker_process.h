#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "campaign/workers/worker_watch.h"
#include "fuzz/channel.h"
#include "fuzz/protocol.h"
#include "support/child_process.h"

namespace kvassay::cli {

class ForkServer;

// What kernels may add to the memory that a worker holds once it has loaded them. A GPU's libraries
// load their code on first use, and a GPU has one worker where a CPU has up to 16.
inline constexpr int64_t kDefaultWorkerMemory = int64_t{2} << 30;
inline constexpr int64_t kDefaultGpuWorkerMemory = int64_t{8} << 30;

inline constexpr Seconds kStartUpTime(600);  // A plug-in may compile when it is loaded.

// How a worker is started: by the server if there is one, and else by the command.
struct Launcher {
  Words command;
  std::shared_ptr<ForkServer> server = {};
  Environment environment = {};
  int64_t worker_memory = kDefaultWorkerMemory;
};

// A worker program, and the socket to it.
class WorkerProcess {
 public:
  // The worker finds `shared_file` at fuzz::kStateFile.
  explicit WorkerProcess(const Launcher& launcher, int shared_file = -1);

  fuzz::Channel channel() const { return fuzz::Channel(socket_.get()); }

  // Waits up to `time` for the first message of a new worker, or for its death, and tells whether
  // either has come. Throws CannotRun if the worker has taken too long or too much memory to start,
  // or if the command has been interrupted.
  bool has_started_within(Seconds time);
  // Follows the worker's greeting.
  void send_job(const fuzz::Job& job);

  // Call this many times a second while the worker runs cases; `case_number` must change with each
  // case. If the worker is past a limit, this ends it and gives the verdict on its case: a failure
  // if a kernel was running, and a skip if the reference was or the command has been interrupted.
  std::optional<harness::Verdict> enforce_limits(int64_t case_number, const TimeLimits& limits);
  // Call this between two cases, as enforce_limits() never sees those that end quickly. It gives a
  // fault if the kernels have left the worker past its memory limit.
  std::optional<harness::Fault> find_leak();
  const WorkerWatch& watch() const { return watch_; }

  // Waits for a worker that is on its way out, and kills one that takes long. Gives waitpid()'s
  // status.
  int finish();
  std::string output() const { return process_.output(); }

 private:
  WorkerProcess(const Launcher& launcher, int shared_file,
                std::pair<FileDescriptor, FileDescriptor> sockets);

  // Ends the worker with `signal`. SIGABRT makes it print its stack first.
  void end_with(int signal);
  harness::Verdict skip_case(std::string reason);

  FileDescriptor socket_;
  ChildProcess process_;
  WorkerWatch watch_;
  Clock::time_point started_ = Clock::now();
};

}  // namespace kvassay::cli
