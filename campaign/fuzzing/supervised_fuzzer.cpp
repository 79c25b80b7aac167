#include "campaign/fuzzing/supervised_fuzzer.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>

#include <utility>

#include "campaign/exit_status.h"
#include "campaign/workers/crash_report.h"
#include "core/arithmetic.h"
#include "fuzz/shared_memory.h"
#include "harness/judging/run_case.h"
#include "support/text.h"

namespace kvassay::cli {

void Rests::add(const Death& death) {
  Rest& rest = by_family[death.family];
  const Seconds length = std::min(death.cost * std::pow(4.0, ++rest.deaths), Seconds(600));
  rest.until = Clock::now() + std::chrono::duration_cast<Clock::duration>(length);
}

FuzzSlot::FuzzSlot(const Backend& backend, const harness::CaseGenerator& generator, fuzz::Job job,
                   Seconds timeout)
    : backend_(backend),
      generator_(generator),
      job_(std::move(job)),
      seeds_(job_.seed, harness::Scale::kTiny),
      timeout_(timeout),
      state_file_(memfd_create("fuzz-state", MFD_CLOEXEC), "memfd_create"),
      state_(fuzz::map_shared<fuzz::FuzzState>(state_file_.get())) {}

FuzzSlot::News FuzzSlot::tend() {
  News news;
  if (!worker_ && !state_->should_stop) start();
  if (worker_ && !has_job_) give_job_when_ready();
  if (!worker_ || !has_job_) return news;

  // A flood of failures must not hold up the other slots, or fill the memory.
  constexpr Seconds kLongestHearing(0.02);
  const Clock::time_point begun = Clock::now();
  while (worker_->channel().is_readable_within(Seconds(0))) {
    if (Clock::now() - begun > kLongestHearing) return news;
    const std::optional<std::string> message = worker_->channel().receive();
    const auto reply = message ? fuzz::decode<fuzz::Reply>(*message) : fuzz::Reply{};
    if (!reply.features.empty()) {
      news.inputs.push_back(reply);
      continue;
    }
    if (message && !reply.ends_worker()) {
      const harness::Case call =
          generator_(std::vector<uint8_t>(reply.text.begin(), reply.text.end()));
      news.failures.push_back({.op = call.op,
                               .input = reply.verdict.kind,
                               .fault = reply.verdict.fault,
                               .call = call,
                               .variant = reply.verdict.variant});
      continue;
    }
    const int status = worker_->finish();
    if (message || status != 0 || state_->is_in_case || !state_->should_stop)
      retire(message ? reply.verdict.fault : describe_death(status, worker_->output()), news);
    worker_.reset();
    return news;
  }
  if (state_->is_in_case) enforce_limits(news);
  return news;
}

void FuzzSlot::observe(const Rests& rests) {
  for (const auto& [family, rest] : rests.by_family)
    state_->resting_until.at(family) = rest.until.time_since_epoch().count();
}

void FuzzSlot::start() {
  job_.seed = static_cast<uint32_t>(seeds_.between(1, kInt32Max));  // libFuzzer takes 0 for none.
  state_->is_in_case = false;
  worker_ = std::make_unique<WorkerProcess>(backend_.launcher, state_file_.get());
  has_job_ = false;
  started_ = Clock::now();
}

void FuzzSlot::give_job_when_ready() {
  if (state_->should_stop) return worker_.reset();
  start_up_ = Clock::now() - started_;
  if (!worker_->has_started_within(Seconds(0))) return;
  give_job(*worker_, backend_, job_);
  has_job_ = true;
}

void FuzzSlot::enforce_limits(News& news) {
  const std::optional<harness::Verdict> verdict =
      worker_->enforce_limits(state_->cases_begun, {timeout_});
  if (!verdict) return;
  // It may have gone on for a moment before it died, but it had been in a case.
  state_->is_in_case = true;
  if (verdict->status == harness::Verdict::Status::kFailed) {
    retire(verdict->fault, news);
  } else {
    const harness::Case call = generator_(state_->input);
    news.death = death_in(call);
    count(call, *verdict);
  }
  worker_.reset();
}

Death FuzzSlot::death_in(const harness::Case& call) {
  job_.pools_inputs = false;  // Running them all again would make each death dearer.
  return {fuzz::family_index(call, generator_.intent_of(state_->input)),
          start_up_ + worker_->watch().time_on_step()};
}

void FuzzSlot::retire(harness::Fault fault, News& news) {
  if (!state_->is_in_case) {
    throw CannotRun(fmt::format("a fuzzing worker failed outside any case: {}\n{}", fault.what,
                                indented(fault.details, 2)));
  }
  harness::Case call = generator_(state_->input);
  news.death = death_in(call);
  const harness::CallKind kind = harness::kind_of(call);
  count(call, {harness::Verdict::Status::kFailed, fault, kind});
  news.failures.push_back({call.op, kind, std::move(fault), call, worker_->output()});
}

void FuzzSlot::count(const harness::Case& call, const harness::Verdict& verdict) {
  state_->ops.at(fuzz::op_index(call.op))
      .add(verdict,
           fuzz::is_plain_call(call, generator_.intent_of(state_->input), backend_.supports));
}

}  // namespace kvassay::cli
