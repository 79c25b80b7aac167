#include "cli/fuzz_slot.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <set>
#include <utility>

#include "cli/crash_report.h"
#include "cli/exit_status.h"
#include "cli/text.h"
#include "core/arithmetic.h"

namespace kvassay::cli {

FuzzSlot::FuzzSlot(const Backend& backend, const harness::CaseGenerator& generator, fuzz::Job job,
                   Seconds timeout)
    : backend_(backend),
      generator_(generator),
      job_(std::move(job)),
      seeds_(job_.seed, harness::Scale::kTiny),
      timeout_(timeout),
      state_file_(memfd_create("fuzz-state", MFD_CLOEXEC), "memfd_create"),
      state_(fuzz::map_state(state_file_.get())) {
  job_.state_file = state_file_.get();
}

std::optional<Failure> FuzzSlot::tend(const std::vector<Finding>& known) {
  if (!worker_) {
    if (!state_->should_stop) start(known);
    return std::nullopt;
  }
  if (!worker_->channel().is_readable_within(Seconds(0))) {
    if (!is_stuck()) return std::nullopt;
    worker_->abort();
    return retire(describe_hang(timeout_, worker_->output()));
  }

  const std::optional<std::string> message = worker_->channel().receive();
  const int status = worker_->finish();
  if (message) return retire(fuzz::decode<fuzz::Reply>(*message).verdict.fault);
  if (status != 0 || state_->is_in_case || !state_->should_stop) {
    return retire(describe_death(status, worker_->output()));
  }
  worker_.reset();
  return std::nullopt;
}

void FuzzSlot::start(const std::vector<Finding>& known) {
  // Or one easy fault would end each worker before it had got far with the other ops.
  constexpr int64_t kLongestRest = 10;
  std::set<std::string> failing;
  int64_t hits = 0;
  for (const Finding& finding : known) {
    failing.insert(finding.op);
    hits += finding.hits;
  }
  job_.resting_ops.assign(failing.begin(), failing.end());
  job_.rest_seconds = failing.size() < job_.ops.size() ? std::min(hits, kLongestRest) : 0;
  job_.pools_inputs = known.empty();
  job_.seed = static_cast<uint32_t>(seeds_.between(1, kInt32Max));  // libFuzzer takes 0 for none.
  state_->is_in_case = false;
  worker_ = start_worker(backend_, job_);
  last_look_ = Clock::now();
  time_on_input_ = {};
}

bool FuzzSlot::is_stuck() {
  // A long gap between two looks means that the whole machine or run was suspended.
  const Clock::time_point now = Clock::now();
  time_on_input_ += std::min<Seconds>(now - std::exchange(last_look_, now), Seconds(1));
  const int64_t input = state_->inputs_begun;
  if (input != std::exchange(last_input_, input)) time_on_input_ = {};
  return state_->is_in_case && time_on_input_ > timeout_;
}

Failure FuzzSlot::retire(harness::Fault fault) {
  const std::string output = worker_->output();
  worker_.reset();
  if (!state_->is_in_case) {
    throw CannotRun(fmt::format("a fuzzing worker failed outside any case: {}\n{}", fault.what,
                                indented(fault.details, 2)));
  }
  return {generator_(state_->input), std::move(fault), output};
}

}  // namespace kvassay::cli
