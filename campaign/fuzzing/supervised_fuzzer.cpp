#include "campaign/fuzzing/supervised_fuzzer.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>

#include <utility>

#include "campaign/workers/crash_report.h"
#include "core/arithmetic.h"
#include "fuzz/shared_memory.h"
#include "harness/judging/run_case.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

// Ends the run, since going on would test only the calls on which the broken reference happens to
// work.
[[noreturn]] void give_up_on_reference(const harness::Fault& failure) {
  throw support::CannotRun(
      fmt::format("{}\n{}  This is not a bug in the kernel. Fix the reference, or declare the op "
                  "so that it gets no such call.",
                  failure.what, support::indented(failure.details, 2)));
}

}  // namespace

void Backoff::add(const Death& death) {
  Pause& pause = by_family[death.family];
  const support::Seconds length =
      std::min(death.cost * std::pow(4.0, ++pause.deaths), support::Seconds(600));
  pause.until =
      support::Clock::now() + std::chrono::duration_cast<support::Clock::duration>(length);
}

SupervisedFuzzer::SupervisedFuzzer(const OpenedBackend& backend,
                                   const harness::CaseGenerator& generator, fuzz::Job job,
                                   support::Seconds timeout)
    : backend_(backend),
      generator_(std::make_shared<harness::CaseGenerator>(generator)),
      job_(std::move(job)),
      seeds_(job_.seed, harness::Scale::kTiny),
      timeout_(timeout),
      state_file_(memfd_create("fuzz-state", MFD_CLOEXEC), "memfd_create"),
      state_(fuzz::map_shared<fuzz::FuzzState>(state_file_.get())) {}

SupervisedFuzzer::News SupervisedFuzzer::poll() {
  News news;
  if (!worker_ && !state_->should_stop) start();
  if (worker_ && !has_job_) give_job_when_ready();
  if (!worker_ || !has_job_) return news;

  // A flood of failures must not hold up the other fuzzers, or fill the memory.
  constexpr support::Seconds kLongestHearing(0.02);
  const support::Clock::time_point begun = support::Clock::now();
  while (worker_->channel().is_readable_within(support::Seconds(0))) {
    if (support::Clock::now() - begun > kLongestHearing) return news;
    const std::optional<std::string> message = worker_->channel().receive();
    const auto reply = message ? fuzz::decode<fuzz::Reply>(*message) : fuzz::Reply{};
    if (!reply.features.empty()) {
      news.inputs.push_back(reply);
      continue;
    }
    if (reply.verdict.has_reference_failed) give_up_on_reference(reply.verdict.fault);
    if (message && !reply.ends_worker()) {
      fuzz::Attempt attempt;
      reply.text.copy(reinterpret_cast<char*>(&attempt), sizeof(attempt));
      Failure& failure = news.failures.emplace_back(failure_in(attempt));
      failure.input = reply.verdict.kind;
      failure.fault = reply.verdict.fault;
      failure.variant = reply.verdict.variant;
      continue;
    }
    const int status = worker_->finish();
    if (message || status != 0 || state_->is_in_case || !state_->should_stop)
      retire(message ? reply.verdict.fault : describe_death(status, worker_->output()), news);
    worker_.reset();
    return news;
  }
  if (state_->is_in_case) enforce_time_and_memory(news);
  return news;
}

void SupervisedFuzzer::apply(const Backoff& backoff) {
  for (const auto& [family, pause] : backoff.by_family)
    state_->resting_until.at(family) = pause.until.time_since_epoch().count();
}

void SupervisedFuzzer::start() {
  job_.seed = static_cast<uint32_t>(seeds_.between(1, kInt32Max));  // libFuzzer takes 0 for none.
  state_->is_in_case = false;
  worker_ = std::make_unique<WorkerProcess>(backend_.launcher, state_file_.get());
  has_job_ = false;
  started_ = support::Clock::now();
}

void SupervisedFuzzer::give_job_when_ready() {
  if (state_->should_stop) return worker_.reset();
  start_up_ = support::Clock::now() - started_;
  if (!worker_->has_started_within(support::Seconds(0))) return;
  give_job(*worker_, backend_, job_);
  has_job_ = true;
}

bool SupervisedFuzzer::expects_quick_large_call() const {
  constexpr double kLeastUnlikelyGrowth = 400;
  // An interpreter's time is hard to foresee, and so is a compiler's.
  if (backend_.abilities().is_emulated || backend_.abilities().compiles_late) return false;
  // Small calls say nothing of a far one, whose pool of gigabytes a correct kernel may copy.
  const std::optional<harness::LargeCallPlan> plan = state_->attempt.call.large;
  if (!plan || plan->kind == harness::LargeCallPlan::Kind::kFar) return false;
  return kLeastUnlikelyGrowth * state_->seconds_below_large_call < timeout_.count();
}

void SupervisedFuzzer::enforce_time_and_memory(News& news) {
  Timeouts timeouts{timeout_};
  const bool is_slowness_a_hang = expects_quick_large_call();
  // A large call gets a shorter timeout, except on a backend where any call may have to compile.
  if (state_->attempt.call.large && !backend_.abilities().compiles_late) {
    const auto most_patient =
        std::ranges::max_element(state_->shares, {}, &fuzz::TimeShares::patience);
    timeouts = {std::min(timeout_, support::Seconds(most_patient->patience()))};
    timeouts.waits_for_compilers = is_slowness_a_hang;
    if (is_slowness_a_hang) timeouts.kernel = timeout_;
  }
  std::optional<harness::Verdict> verdict =
      worker_->enforce_time_and_memory(state_->cases_begun, timeouts);
  if (!verdict) return;
  // The worker may have finished the case just before it was ended, but this verdict is about that
  // case.
  state_->is_in_case = true;
  const bool is_large = state_->attempt.call.large.has_value();
  const bool has_hung = verdict->fault.kind == harness::Fault::Kind::kHang &&
                        (is_slowness_a_hang || worker_->watch().waits_for_gpu());
  if (verdict->status == harness::Verdict::Status::kFailed && (!is_large || has_hung)) {
    retire(verdict->fault, news);
  } else if (const std::optional<harness::Case> call = generator_->make(state_->attempt.call)) {
    const Death death = death_in(*call);
    if (!is_large) news.death = death;
    if (is_large) verdict->fault = {"a large call took too much time or memory", ""};
    verdict->status = harness::Verdict::Status::kSkipped;
    count(*call, *verdict);
  }
  worker_.reset();
}

Failure SupervisedFuzzer::failure_in(const fuzz::Attempt& attempt) const {
  Failure failure{.call = generator_->make(attempt.call)};
  failure.op = failure.call.value().op;
  failure.earlier_calls = [generator = generator_, attempt] {
    std::vector<harness::Case> calls;
    for (const std::optional<fuzz::Recipe>& recipe : {attempt.previous, attempt.first}) {
      if (recipe) calls.push_back(generator->make(*recipe).value());
    }
    return calls;
  };
  return failure;
}

Death SupervisedFuzzer::death_in(const harness::Case& call) {
  job_.pools_inputs = false;  // Rerunning the shared inputs would slow each restart.
  const support::Seconds cost = start_up_ + worker_->watch().time_on_step();
  if (state_->attempt.call.large)
    state_->shares.at(fuzz::op_index(call.op)).charge(state_->attempt.call.large, cost.count());
  return {fuzz::family_index(call, current_intent()), cost};
}

void SupervisedFuzzer::retire(harness::Fault fault, News& news) {
  if (!state_->is_in_case) {
    throw support::CannotRun(fmt::format("a fuzzing worker failed outside any case: {}\n{}",
                                         fault.what, support::indented(fault.details, 2)));
  }
  if (const auto crash = worker_->watch().as_crash_of_reference(fault))
    give_up_on_reference(*crash);
  Failure& failure = news.failures.emplace_back(failure_in(state_->attempt));
  news.death = death_in(*failure.call);
  failure.input = harness::kind_of(*failure.call);
  failure.fault = std::move(fault);
  failure.worker_output = worker_->output();
  count(*failure.call, {harness::Verdict::Status::kFailed, failure.fault, failure.input});
}

void SupervisedFuzzer::count(const harness::Case& call, const harness::Verdict& verdict) {
  state_->ops.at(fuzz::op_index(call.op))
      .add(verdict, fuzz::is_plain_call(call, current_intent(), backend_.supports));
}

}  // namespace kvassay::campaign
