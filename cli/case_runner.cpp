#include "cli/case_runner.h"

#include <utility>

#include "cli/crash_report.h"

namespace kvassay::cli {

using Status = harness::Verdict::Status;

fuzz::Reply CaseRunner::run(const fuzz::Request& request, Seconds timeout) {
  if (!worker_) {
    worker_ = std::make_unique<WorkerProcess>(backend_.launcher);
    give_job(*worker_, backend_, job_);
    output_.clear();
  }
  worker_->channel().send(encode(request));
  return await_reply(timeout);
}

std::string CaseRunner::stop() {
  if (worker_) retire();
  return std::exchange(output_, "");
}

fuzz::Reply CaseRunner::await_reply(Seconds timeout) {
  for (Seconds patience = timeout; worker_->channel().is_readable_within(patience);) {
    const auto message = worker_->channel().receive();
    if (!message) {
      const int status = worker_->finish();
      retire();
      return {{Status::kFailed, describe_death(status, output_)}};
    }
    auto reply = fuzz::decode<fuzz::Reply>(*message);
    if (reply.ends_worker()) retire();
    if (!reply.is_progress) return reply;
    patience = timeout + Seconds(waits_for_compilers_ ? reply.compile_time : 0);
  }
  worker_->abort();
  retire();
  return {{Status::kFailed, describe_hang(timeout, output_)}};
}

void CaseRunner::retire() {
  worker_->finish();
  output_ = worker_->output();
  worker_.reset();
}

}  // namespace kvassay::cli
