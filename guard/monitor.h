// Turns what the device has found into reports, health verdicts and statistics. It makes no CUDA
// call.
#pragma once

#include <array>
#include <bitset>
#include <span>
#include <unordered_set>

#include "guard/guard.h"

namespace kvassay::guard {

using Counters = std::array<uint64_t, kKernelKinds>;  // By tag.

// The counters that the kernels keep on the device.
struct Ledger {
  uint64_t violations;  // The violations that asked for a row of the ring since the last reading.
  uint64_t repeats;
  Counters slots;
  Counters launches;
};

// What the host has asked of the device so far.
struct Progress {
  int64_t steps = 0;
  int64_t sweeps = 0;
  int64_t passes_begun = 0;
  int64_t passes_ended = 0;
  int64_t last_sweep_step = 0;
};

// Writes to the config's log, or to standard error if there is no such log or it throws.
void write_log(const GuardConfig& config, GuardLogLevel level, std::string_view text) noexcept;

class Monitor {
 public:
  explicit Monitor(const GuardConfig& config);

  bool wants_reading(const Progress& now) const;
  // `then` is the host's progress at the time when the reading was asked for.
  void read(const Ledger& ledger, std::span<const GuardViolation> rows, const Progress& then,
            int64_t step);
  // Logs how many violations and failed calls have gone without a report of their own since the
  // last summary.
  void summarise();
  // In raise mode, throws a GuardAlarm for whatever has been read.
  void raise_alarm();
  void log_alarm();
  // Returns whether it is time to report lasting damage again.
  bool forget_reports(int64_t step);

  void note_failed_call(std::string_view why) noexcept;
  const GuardStats& stats() const { return stats_; }

 private:
  void report(std::span<const GuardViolation> rows, int64_t dropped, int64_t step);
  void check_health(const Ledger& ledger, const Progress& then);
  void log_sweeps(const Progress& then);
  void log_stats(const Ledger& ledger, const Progress& then);
  void alarm(const std::string& text);
  void log(GuardLogLevel level, std::string_view text) const noexcept;
  bool is_new(std::string_view bytes);

  const GuardConfig& config_;
  std::bitset<kKernelKinds> tags_;  // The launch tags that the groups' buffers use.
  GuardStats stats_;
  std::unordered_set<size_t> seen_;
  // Counts since the last summary, whose stats are in `summarised_`.
  int64_t repeated_failures_ = 0;
  GuardStats summarised_;
  std::optional<int64_t> summary_step_;
  int64_t stats_step_ = 0;
  int64_t reading_step_ = 0;
  int64_t forgetting_step_ = 0;
  uint64_t device_repeats_ = 0;
  int64_t health_step_ = 0;  // The step of the last health check, whose launch counts follow.
  Counters healthy_launches_{};
  // By tag, the launches that were already reported missing, less any surplus.
  std::array<int64_t, kKernelKinds> excused_launches_{};
  int64_t judged_passes_ = 0;
  int64_t clean_passes_ = 0;
  std::string alarm_text_;
  std::vector<GuardViolation> alarm_rows_;
};

}  // namespace kvassay::guard
