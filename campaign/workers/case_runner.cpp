#include "campaign/workers/case_runner.h"

#include <algorithm>
#include <utility>

#include "campaign/exit_status.h"
#include "campaign/workers/crash_report.h"

namespace kvassay::cli {

using Status = harness::Verdict::Status;

constexpr Seconds kLookInterval(0.02);
constexpr double kReferenceSlowdown = 10;

fuzz::Reply CaseRunner::run(const fuzz::Request& request, Seconds timeout) {
  if (deadline_.has_passed()) throw OutOfTime();
  if (!worker_) start_worker();
  worker_->channel().send(encode(request));
  ++requests_;
  return await_reply(timeout);
}

std::string CaseRunner::stop() {
  if (worker_) retire();
  return std::exchange(output_, "");
}

void CaseRunner::start_worker() {
  output_.clear();
  try {
    worker_ = std::make_unique<WorkerProcess>(backend_.launcher);
    while (!worker_->has_started_within(kLookInterval)) {
      if (deadline_.has_passed()) give_up();
    }
    give_job(*worker_, backend_, job_);
  } catch (const CannotRun&) {
    if (was_interrupted()) give_up();
    worker_.reset();
    throw;
  }
}

void CaseRunner::give_up() {
  worker_.reset();
  throw OutOfTime();
}

fuzz::Reply CaseRunner::await_reply(Seconds timeout) {
  const TimeLimits limits{timeout, kReferenceSlowdown * timeout, waits_for_compilers_};
  while (!worker_->channel().is_readable_within(kLookInterval)) {
    if (deadline_.has_passed()) give_up();
    if (std::optional<harness::Verdict> verdict = worker_->enforce_limits(requests_, limits)) {
      if (was_interrupted()) give_up();
      retire();
      return {*std::move(verdict)};
    }
  }
  const std::optional<std::string> message = worker_->channel().receive();
  if (!message) {
    const int status = worker_->finish();
    retire();
    return {{Status::kFailed, describe_death(status, output_)}};
  }
  auto reply = fuzz::decode<fuzz::Reply>(*message);
  if (reply.ends_worker()) {
    retire();
  } else if (const std::optional<harness::Fault> leak = worker_->find_leak()) {
    retire();
    if (reply.verdict.status == Status::kPassed && reply.unreadable.empty())
      return {{Status::kFailed, *leak}};
  }
  return reply;
}

void CaseRunner::retire() {
  worker_->finish();
  output_ = worker_->output();
  worker_.reset();
}

}  // namespace kvassay::cli
