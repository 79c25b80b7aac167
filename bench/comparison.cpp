#include "bench/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>

namespace kvassay::bench {
namespace {

using Verdict = Change::Verdict;
using Gap = Comparison::Gap;

// With this much noise, a time could double and still pass.
constexpr double kBlindingNoise = std::numbers::ln2;

double log_ratio(const Change& change) { return std::log(change.new_time / change.old_time); }

// Other work on a host can only add time, so for a wall clock the fastest sample is the steadiest
// measure.
double time_of(const Timing& timing) {
  return timing.clock == kWall ? std::ranges::min(timing.samples) : timing.median();
}

double spread_of(const Timing& timing) {
  return timing.clock == kWall ? std::log(quantile(timing.samples, 0.25) / time_of(timing))
                               : timing.spread();
}

// The noise comes from the samples' spread, and not from the error of their median, because more
// samples do not make two runs agree better.
double noise_between(const Timing& before, const Timing& after) {
  const double spread = std::hypot(spread_of(before), spread_of(after));
  // From one process to the next, a graph's launch time varies by a fraction of a microsecond, and
  // memory's speed varies too.
  if (before.clock == kWarm) return spread + 0.15 / time_of(before);
  if (before.clock == kFlushed) return spread + 0.5 / time_of(before) + 0.04;
  if (before.control == 0 || after.control == 0) return spread;
  const double drift = std::log(after.control / before.control);
  return spread + std::max(time_of(after) > time_of(before) ? drift : -drift, 0.0);
}

// On a wall clock, two runs differ in ways that neither run's samples show. The scatter of one
// subject's ratios over all workloads measures that. It is capped, because an uneven slowdown also
// causes scatter.
void add_scatter_between_runs(std::vector<Change>& changes) {
  // In median deviations. That is four standard deviations of a normal distribution.
  constexpr double kDeviations = 6;
  constexpr size_t kFewestRatios = 5;
  constexpr double kMostScatter = 0.2;
  std::map<std::string, std::vector<double>> ratios;
  for (const Change& change : changes) {
    if (change.clock == kWall) ratios[change.subject].push_back(log_ratio(change));
  }
  for (auto& [subject, values] : ratios) {
    const double middle = quantile(values, 0.5);
    for (double& value : values) value = std::abs(value - middle);
    const double scatter = values.size() < kFewestRatios
                               ? kMostScatter
                               : std::min(kDeviations * quantile(values, 0.5), kMostScatter);
    for (Change& change : changes) {
      if (change.clock == kWall && change.subject == subject) change.noise += scatter;
    }
  }
}

// A *yardstick* is a peer or the reference. It is timed only for comparison, so its slowdown is not
// the user's to fix.
bool is_yardstick(std::string_view subject, const Results& run) {
  constexpr auto kPeers = std::to_array<std::string_view>(
      {"sglang", "flash-attention", "flash-attention-3", "cudnn", "cudnn-packed", "flashinfer",
       "flashinfer-xqa", "flashmla", "sglang-triton", "torch-compile"});
  if (!run.plugin.empty()) return false;
  return std::ranges::count(kPeers, subject) > 0 || (subject == kReference && !run.gpu.empty());
}

Verdict judge(const Change& change, double threshold) {
  const double size = std::abs(log_ratio(change));
  if (size <= std::log1p(threshold)) return Verdict::kSame;
  if (size <= change.noise) return Verdict::kNoisy;
  return change.new_time > change.old_time ? Verdict::kSlower : Verdict::kFaster;
}

std::vector<std::string> differences_in_setting(const Results& before, const Results& after) {
  std::vector<std::string> warnings;
  const auto warn = [&](std::string_view what, const std::string& was, const std::string& is) {
    if (was == is) return;
    warnings.push_back(fmt::format("Warning: {}: {} before, and {} now", what,
                                   was.empty() ? "none" : was, is.empty() ? "none" : is));
  };
  warn("the GPUs differ", before.gpu, after.gpu);
  warn("the CPUs differ", before.cpu, after.cpu);
  warn("the callers differ, so the kernels' wall times are left out", before.caller, after.caller);
  warn("the hosts' threads differ", fmt::to_string(before.threads), fmt::to_string(after.threads));
  for (const auto& [name, version] : after.versions) {
    if (name != kOurs && before.versions.contains(name))
      warn("the versions of " + name + " differ", before.versions.at(name), version);
  }
  return warnings;
}

size_t count_timings(const Results& results) {
  size_t count = 0;
  for (const Row& row : results.rows) count += row.timings.size();
  return count;
}

// Names a difference between the two hosts that makes their wall times incomparable, if there is
// one.
std::optional<std::string> difference_in_hosts(const Results& before, const Results& after) {
  if (before.cpu != after.cpu) return "CPUs";
  if (before.threads != after.threads) return "numbers of threads";
  if (before.caller != after.caller) return "callers";
  return std::nullopt;
}

std::optional<Gap> gap_between_gpus(const Results& before, const Results& after) {
  if (before.gpu == after.gpu) return std::nullopt;
  return Gap{"the kernels", after.gpu.empty()    ? "only the old run had a GPU"
                            : before.gpu.empty() ? "only the new run had a GPU"
                                                 : "the two runs had different GPUs"};
}

// Returns what the old run timed and the new run gives no comparable time for. Yardsticks do not
// count.
std::vector<Gap> gaps_in_timings(const Results& before, const Results& after) {
  std::vector<Gap> gaps;
  const std::optional<std::string> hosts = difference_in_hosts(before, after);
  for (const Row& old_row : before.rows) {
    const auto row = std::ranges::find(after.rows, old_row.workload, &Row::workload);
    if (row == after.rows.end()) {
      gaps.push_back({old_row.workload, "the new run does not have this workload"});
      continue;
    }
    for (const Timing& timing : old_row.timings) {
      if (is_yardstick(timing.subject, before)) continue;
      const std::string what = fmt::format("{} of {}", old_row.workload, timing.subject);
      if (row->find(timing.subject, timing.clock) == nullptr) {
        gaps.push_back({what, fmt::format("the new run has no {} time", timing.clock)});
      } else if (hosts && timing.clock == kWall && !old_row.find(timing.subject, kWarm)) {
        gaps.push_back({what, "it has only wall times, from different " + *hosts});
      }
    }
  }
  return gaps;
}

}  // namespace

Comparison Comparison::of(const Results& old_run, const Results& new_run, double threshold) {
  Comparison comparison{threshold, {}, differences_in_setting(old_run, new_run), {}};
  for (const Row& row : new_run.rows) {
    for (const Omission& omission : row.omissions) {
      if (!omission.has_failed) continue;
      comparison.failures.push_back(
          fmt::format("{}: {} FAILED its check: {}", row.workload, omission.subject, omission.why));
    }
    const auto old_row = std::ranges::find(old_run.rows, row.workload, &Row::workload);
    if (old_row == old_run.rows.end()) continue;
    for (const Timing& before : old_row->timings) {
      if (before.subject != kOurs || new_run.gpu.empty() ||
          row.find(kOurs, before.clock) != nullptr)
        continue;
      comparison.failures.push_back(
          fmt::format("{}: {} has no {} time any more", row.workload, kOurs, before.clock));
    }
    for (const Timing& after : row.timings) {
      const Timing* before = old_row->find(after.subject, after.clock);
      const bool depends_on_caller = after.clock == kWall && after.subject != kReference;
      if (before == nullptr || (depends_on_caller && old_run.caller != new_run.caller)) continue;
      comparison.changes.push_back({row.workload, after.subject, after.clock, time_of(*before),
                                    time_of(after), noise_between(*before, after)});
    }
  }
  add_scatter_between_runs(comparison.changes);
  for (Change& change : comparison.changes) {
    change.verdict = judge(change, threshold);
    if (change.verdict == Verdict::kSlower && is_yardstick(change.subject, new_run))
      change.verdict = Verdict::kYardstickSlower;
  }

  const std::optional<Gap> gpus = gap_between_gpus(old_run, new_run);
  comparison.gaps = gpus ? std::vector{*gpus} : gaps_in_timings(old_run, new_run);
  for (const Change& change : comparison.changes) {
    if (change.verdict != Verdict::kNoisy || change.new_time < change.old_time ||
        change.noise < kBlindingNoise || is_yardstick(change.subject, new_run))
      continue;
    comparison.gaps.push_back(
        {fmt::format("{} of {}", change.workload, change.subject),
         fmt::format("its {} time has grown, and is too noisy to judge", change.clock)});
  }

  const size_t shared = comparison.changes.size();
  if (count_timings(old_run) + count_timings(new_run) > 2 * shared) {
    comparison.warnings.push_back(
        fmt::format("Warning: timings without a match: {} in the old run, and {} in the new one",
                    count_timings(old_run) - shared, count_timings(new_run) - shared));
  }
  return comparison;
}

std::string Comparison::text(support::Markup markup, bool shows_all) const {
  constexpr std::array kWords{"", "within the noise", "faster", "slower, but a yardstick",
                              "SLOWER"};
  support::Table table{
      {"Workload", "Kernel", "Clock", "Old, us", "New, us", "New / old", "Verdict"}};
  for (const Change& change : changes) {
    if (!shows_all && change.verdict < Verdict::kFaster) continue;
    const double ratio = change.new_time / change.old_time;
    table.push_back({change.workload, change.subject, change.clock,
                     support::figure(change.old_time), support::figure(change.new_time),
                     change.noise < kBlindingNoise
                         ? fmt::format("{:.3f} ±{:.1f}%", ratio, 100 * std::expm1(change.noise))
                         : fmt::format("{:.3f} ±over 100%", ratio),
                     kWords.at(static_cast<size_t>(change.verdict))});
  }
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(changes, verdict, &Change::verdict);
  };
  std::vector<std::string> lines = warnings;
  lines.insert(lines.end(), failures.begin(), failures.end());
  for (const Gap& gap : gaps)
    lines.push_back(fmt::format("Not compared: {}: {}", gap.what, gap.why));
  lines.push_back(
      fmt::format("{} slower, {} faster, {} within {:g}%, and {} past that but within their noise",
                  count(Verdict::kSlower), count(Verdict::kFaster), count(Verdict::kSame),
                  100 * threshold, count(Verdict::kNoisy)));
  if (const auto yardsticks = count(Verdict::kYardstickSlower))
    lines.back() += fmt::format("; {} slower in a yardstick, which fails nothing", yardsticks);
  return support::render(table, 3, markup) + (table.size() > 1 ? "\n" : "") +
         support::render_list(lines, markup);
}

}  // namespace kvassay::bench
