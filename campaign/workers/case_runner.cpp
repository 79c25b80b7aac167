#include "campaign/workers/case_runner.h"

#include <algorithm>
#include <utility>

#include "campaign/workers/crash_report.h"
#include "campaign/workers/worker_process.h"

namespace kvassay::campaign {

using Status = harness::Verdict::Status;

constexpr support::Seconds kLookInterval(0.02);
constexpr double kReferenceSlowdown = 10;

CaseRunner::CaseRunner(OpenedBackend backend, fuzz::Job job, support::Deadline deadline)
    : backend_(std::move(backend)), job_(std::move(job)), deadline_(deadline) {}

CaseRunner::~CaseRunner() { stop(); }

fuzz::Reply CaseRunner::run(const fuzz::Request& request, support::Seconds timeout) {
  if (deadline_.has_passed()) throw support::OutOfTime();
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
  } catch (const support::CannotRun&) {
    if (support::was_interrupted()) give_up();
    worker_.reset();
    throw;
  }
}

void CaseRunner::give_up() {
  worker_.reset();
  throw support::OutOfTime();
}

fuzz::Reply CaseRunner::await_reply(support::Seconds timeout) {
  const Timeouts timeouts{timeout, kReferenceSlowdown * timeout, waits_for_compilers_};
  while (!worker_->channel().is_readable_within(kLookInterval)) {
    if (deadline_.has_passed()) give_up();
    if (std::optional<harness::Verdict> verdict =
            worker_->enforce_time_and_memory(requests_, timeouts)) {
      if (support::was_interrupted()) give_up();
      retire();
      return {*std::move(verdict)};
    }
  }
  const std::optional<std::string> message = worker_->channel().receive();
  if (!message) {
    const int status = worker_->finish();
    const harness::Fault death = describe_death(status, worker_->output());
    const std::optional<harness::Fault> of_reference =
        worker_->watch().as_crash_of_reference(death);
    retire();
    if (!of_reference) return {{Status::kFailed, death}};
    return {{.status = Status::kSkipped, .fault = *of_reference, .has_reference_failed = true}};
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

}  // namespace kvassay::campaign
