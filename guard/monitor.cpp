#include "guard/monitor.h"

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/message.h"
#include "guard/report.h"
#include "optimized/guard_step/guard_launch.h"

namespace kvassay::guard {
namespace {

constexpr int64_t kSummaryPeriod = 100;
constexpr int64_t kForgettingPeriod = 10'000;
// The health check lets the GPU run up to this many steps ahead of poll(). Further launches, as
// during a warm-up, do not hide missing ones later.
constexpr int64_t kMostStepsAhead = 16;
// Past this many, old reports are forgotten, and their repeats are reported once more.
constexpr size_t kMostRemembered = 1 << 16;

bool has_passed(int64_t period, int64_t last_step, int64_t step) {
  return period > 0 && step / period > last_step / period;
}

}  // namespace

Monitor::Monitor(const GuardConfig& config) : config_(config) {
  for (const GuardGroup& group : config.groups) {
    for (const GuardLaunch launch : {GuardLaunch::kHead, GuardLaunch::kTail, GuardLaunch::kSweep}) {
      tags_.set(launch_tag(group.window > 0, launch, false));
      tags_.set(launch_tag(group.window > 0, launch, true), !group.v_layers.empty());
    }
  }
}

// Repeats of a violation do not ring the doorbell, so after the first violation the device is also
// read periodically.
bool Monitor::wants_reading(const Progress& now) const {
  return (stats_.violations > 0 && has_passed(kSummaryPeriod, reading_step_, now.steps)) ||
         has_passed(config_.health_period, health_step_, now.steps) ||
         has_passed(config_.stats_period, stats_step_, now.steps);
}

void Monitor::read(const Ledger& ledger, std::span<const GuardViolation> rows, const Progress& then,
                   int64_t step) {
  const int64_t dropped = static_cast<int64_t>(ledger.violations) - std::ssize(rows);
  const auto repeats =
      static_cast<int64_t>(ledger.repeats - std::exchange(device_repeats_, ledger.repeats));
  reading_step_ = then.steps;
  stats_.violations += static_cast<int64_t>(ledger.violations) + repeats;
  stats_.repeats += repeats;
  stats_.dropped += dropped;
  stats_.protected_tokens =
      static_cast<int64_t>(std::reduce(ledger.slots.begin(), ledger.slots.end()));
  stats_.sweep_passes = then.passes_ended;
  report(rows, dropped, step);

  // After a violation that may come from a sweep, no pass that had already begun can be called
  // clean.
  if (dropped + repeats > 0 || std::ranges::any_of(rows, is_sweep, &GuardViolation::launch_tag))
    judged_passes_ = then.passes_begun;
  log_sweeps(then);
  if (has_passed(config_.health_period, health_step_, then.steps)) check_health(ledger, then);
  if (has_passed(config_.stats_period, stats_step_, then.steps)) log_stats(ledger, then);
  if (!summary_step_ || step - *summary_step_ >= kSummaryPeriod) {
    if (stats_.repeats + stats_.dropped > summarised_.repeats + summarised_.dropped)
      summary_step_ = step;
    summarise();
  }
}

void Monitor::report(std::span<const GuardViolation> rows, int64_t dropped, int64_t step) {
  if (rows.empty()) return;
  // An engine that catches an alarm and carries on should hear of the same damage again.
  if (config_.mode == GuardMode::kRaise) seen_.clear();
  std::vector<GuardViolation> sorted(rows.begin(), rows.end());
  std::ranges::sort(sorted, {}, [](const GuardViolation& row) {
    return std::tuple(row.step, row.launch_tag % 6, row.launch_tag, row.req_pool_idx,
                      row.expected_position, row.slot, row.reasons);
  });
  for (const GuardViolation& row : sorted) {
    GuardViolation damage = row;
    damage.step = 0;
    if ((row.reasons & kReasonsOfRequest) == 0) damage.req_pool_idx = 0;
    if (!is_new({reinterpret_cast<const char*>(&damage), sizeof(damage)})) {
      ++stats_.repeats;
      continue;
    }
    alarm(report_of(row, {stats_.violations, dropped > 0, step}));
    if (config_.mode == GuardMode::kRaise) alarm_rows_.push_back(row);
  }
}

bool Monitor::forget_reports(int64_t step) {
  if (seen_.empty()) forgetting_step_ = step;
  if (step - forgetting_step_ < kForgettingPeriod) return false;
  forgetting_step_ = step;
  seen_.clear();
  return true;
}

void Monitor::summarise() {
  const int64_t repeats = stats_.repeats - summarised_.repeats;
  const int64_t dropped = stats_.dropped - summarised_.dropped;
  summarised_ = stats_;
  if (repeats + dropped > 0) {
    log(GuardLogLevel::kWarning,
        "kv-canary: " + to_text(repeats) + " more violations repeated an earlier report, and " +
            to_text(dropped) +
            " were dropped from a full ring (total_violations=" + to_text(stats_.violations) + ")");
  }
  if (const int64_t failures = std::exchange(repeated_failures_, 0); failures > 0)
    log(GuardLogLevel::kWarning,
        "kv-canary: " + to_text(failures) + " more calls failed as an earlier one did");
}

// Raises an alarm if fewer launches have run than the host has asked for. Only requested sweeps
// count, so an engine may sweep as rarely as it likes. The totals since the start are compared,
// because an engine may launch some steps before it polls for earlier ones.
void Monitor::check_health(const Ledger& ledger, const Progress& then) {
  std::string stalled;
  std::string lagging;
  int64_t most_missing = 0;
  for (int tag = 0; tag < kKernelKinds; ++tag) {
    if (!tags_[tag]) continue;
    const int64_t due = is_sweep(tag) ? then.sweeps : then.steps;
    const uint64_t launches = ledger.launches.at(tag);
    const int64_t missing = due - static_cast<int64_t>(launches) - excused_launches_.at(tag);
    const int64_t surplus = -missing - kMostStepsAhead;
    if (surplus > 0) excused_launches_.at(tag) -= surplus;
    if (missing <= 0) continue;
    excused_launches_.at(tag) += missing;
    const bool has_stalled = launches == healthy_launches_.at(tag);
    std::string& names = has_stalled ? stalled : lagging;
    names += (names.empty() ? "" : ", ") + tag_name(tag);
    if (!has_stalled) most_missing = std::max(most_missing, missing);
  }
  health_step_ = then.steps;
  healthy_launches_ = ledger.launches;
  const std::string at = "] at step=" + to_text(then.steps);
  if (!stalled.empty())
    alarm("kv-canary: kernel_run_counter did not increase since previous check for tags=[" +
          stalled + at + "; canary path is not executing");
  if (!lagging.empty()) {
    alarm("kv-canary: kernel_run_counter is " + to_text(most_missing) +
          " short of the steps given to poll for tags=[" + lagging + at +
          "; some steps are not guarded, or poll is called while idle without steps=0");
  }
}

void Monitor::log_sweeps(const Progress& then) {
  if (then.passes_ended <= judged_passes_) return;
  clean_passes_ += then.passes_ended - std::exchange(judged_passes_, then.passes_ended);
  log(GuardLogLevel::kInfo, "[canary] sweep succeeded " + to_text(clean_passes_) +
                                " times (last_step=" + to_text(then.last_sweep_step) + ")");
}

void Monitor::log_stats(const Ledger& ledger, const Progress& then) {
  stats_step_ = then.steps;
  const int64_t active = kKernelKinds - std::ranges::count(ledger.launches, 0);
  log(GuardLogLevel::kInfo, "[canary] step=" + to_text(then.steps) +
                                " protected_tokens=" + to_text(stats_.protected_tokens) +
                                " sweep_passes=" + to_text(stats_.sweep_passes) +
                                " violations=" + to_text(stats_.violations) +
                                " launch_tags_active=" + to_text(active) + "/12");
}

void Monitor::alarm(const std::string& text) {
  if (config_.mode == GuardMode::kLog) return log(GuardLogLevel::kWarning, text);
  alarm_text_ += (alarm_text_.empty() ? "" : "\n") + text;
}

void Monitor::raise_alarm() {
  if (!alarm_text_.empty())
    throw GuardAlarm(std::exchange(alarm_text_, {}), std::exchange(alarm_rows_, {}));
}

void Monitor::log_alarm() {
  if (!alarm_text_.empty()) log(GuardLogLevel::kWarning, std::exchange(alarm_text_, {}));
}

void Monitor::note_failed_call(std::string_view why) noexcept {
  ++stats_.failed_calls;
  try {
    if (is_new(why)) return log(GuardLogLevel::kWarning, why);
    if (++repeated_failures_ >= kSummaryPeriod) summarise();
  } catch (const std::bad_alloc&) {
    log(GuardLogLevel::kWarning, why);
  }
}

bool Monitor::is_new(std::string_view bytes) {
  if (seen_.size() >= kMostRemembered) seen_.clear();
  return seen_.insert(std::hash<std::string_view>()(bytes)).second;
}

void Monitor::log(GuardLogLevel level, std::string_view text) const noexcept {
  write_log(config_, level, text);
}

void write_log(const GuardConfig& config, GuardLogLevel level, std::string_view text) noexcept {
  const auto print = [&] {
    std::fprintf(stderr, "%.*s\n", static_cast<int>(text.size()), text.data());
  };
  try {
    config.log ? config.log(level, text) : print();
  } catch (...) {
    print();
  }
}

}  // namespace kvassay::guard
