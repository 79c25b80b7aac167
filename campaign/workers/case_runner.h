// Runs cases one at a time, in a worker that is replaced whenever it dies.
#pragma once

#include <memory>
#include <string_view>

#include "campaign/workers/opened_backend.h"
#include "fuzz/protocol.h"
#include "support/deadline.h"

namespace kvassay::campaign {

class CaseRunner {
 public:
  CaseRunner(OpenedBackend backend, fuzz::Job job, support::Deadline deadline = {});
  ~CaseRunner();
  CaseRunner(const CaseRunner&) = delete;
  CaseRunner& operator=(const CaseRunner&) = delete;

  // A kernel that takes longer than `timeout` fails as a hang. The reference gets ten times as
  // long, and then the case is skipped. Throws OutOfTime at the deadline, and if the command is
  // interrupted during a long wait.
  fuzz::Reply run(const fuzz::Request& request, support::Seconds timeout);
  // Sets whether a call that may have to compile its kernel gets extra time.
  void wait_for_compilers(bool waits) { waits_for_compilers_ = waits; }
  const OpenedBackend& backend() const { return backend_; }
  const fuzz::Job& job() const { return job_; }
  const support::Deadline& deadline() const { return deadline_; }
  // What the worker printed, if the last run ended it. Otherwise empty.
  const std::string& crash_output() const { return output_; }
  bool has_worker() const { return worker_ != nullptr; }

  // Lets the worker exit. Returns what the workers have printed since the last call.
  std::string stop();

 private:
  void start_worker();
  [[noreturn]] void give_up();
  fuzz::Reply await_reply(support::Seconds timeout);
  void retire();

  OpenedBackend backend_;
  fuzz::Job job_;
  support::Deadline deadline_;
  std::unique_ptr<WorkerProcess> worker_;
  std::string output_;
  int64_t requests_ = 0;
  bool waits_for_compilers_ = true;
};

}  // namespace kvassay::campaign
