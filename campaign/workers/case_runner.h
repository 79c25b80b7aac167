#pragma once

#include <memory>
#include <string_view>

#include "campaign/workers/opened_backend.h"

namespace kvassay::cli {

// Runs case files one at a time, in a worker that is replaced whenever it dies.
class CaseRunner {
 public:
  CaseRunner(Backend backend, fuzz::Job job, Deadline deadline = {})
      : backend_(std::move(backend)), job_(std::move(job)), deadline_(deadline) {}
  ~CaseRunner() { stop(); }
  CaseRunner(const CaseRunner&) = delete;
  CaseRunner& operator=(const CaseRunner&) = delete;

  // A kernel that takes longer than `timeout` fails as a hang. The reference gets ten times as
  // long, and then the case is skipped. Throws OutOfTime at the deadline, and if the command is
  // interrupted during a long wait.
  fuzz::Reply run(const fuzz::Request& request, Seconds timeout);
  // Whether a kernel's first call gets more time than any other.
  void wait_for_compilers(bool waits) { waits_for_compilers_ = waits; }
  const Backend& backend() const { return backend_; }
  const fuzz::Job& job() const { return job_; }
  const Deadline& deadline() const { return deadline_; }
  // Empty unless the last run ended its worker.
  const std::string& last_words() const { return output_; }
  bool has_worker() const { return worker_ != nullptr; }

  // Lets the worker exit. Returns what the workers have printed since the last call.
  std::string stop();

 private:
  void start_worker();
  [[noreturn]] void give_up();
  fuzz::Reply await_reply(Seconds timeout);
  void retire();

  Backend backend_;
  fuzz::Job job_;
  Deadline deadline_;
  std::unique_ptr<WorkerProcess> worker_;
  std::string output_;
  int64_t requests_ = 0;
  bool waits_for_compilers_ = true;
};

}  // namespace kvassay::cli
