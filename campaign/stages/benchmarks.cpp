// The benchmark stage. It runs `kvassay bench` while the machine is quiet, and compares the
// kernels' times with their baseline.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "bench/comparison.h"
#include "bench/workloads.h"
#include "campaign/installation.h"
#include "campaign/stages/stage_context.h"
#include "campaign/stages/stages.h"
#include "campaign/stages/workload_checks.h"
#include "fuzz/bounded_text.h"
#include "support/files.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;
using bench::Results;
using Verdict = bench::Change::Verdict;
using Names = std::vector<std::string>;

constexpr const char* kSlowdown = "slowdown";

std::string filter_for(const Names& workloads) {
  return fmt::format("^({})$", fmt::join(workloads, "|"));
}

bool has_gpu(const StageContext& context) {
  return context.night.devices.contains(harness::kGpuBackend);
}

// Dropping the cuda backend drops its workloads too.
std::string workloads_part(const StageContext& context) {
  return has_gpu(context) ? std::string(harness::kGpuBackend) + "/workloads" : "workloads";
}

bool has_plugin(const StageContext& context) { return !context.options.plugin.empty(); }

std::vector<bench::Workload> all_workloads(const StageContext& context) {
  return has_plugin(context) ? bench::find_declared_workloads("") : bench::find_workloads("");
}

// Workloads with an open finding come first, and then those that have waited longest, so that a
// series of short nights covers them all.
std::vector<Names> batches_of_workloads(const StageContext& context) {
  const auto last_night_of = [&](const std::string& workload) {
    const auto is_its_finding = [&](const Record& record) {
      return record.source == Record::kTiming && record.subject == workload && is_open(record);
    };
    if (std::ranges::any_of(context.history.records, is_its_finding)) return int64_t{-1};
    int64_t number = 0;
    for (const PastNight& past : context.history.nights) {
      if (past.timings.contains(workload)) number = past.number;
    }
    return number;
  };
  std::map<int64_t, Names> by_last_night;
  for (const bench::Workload& workload : all_workloads(context)) {
    if (workload.is_filled_on_gpu() && !has_gpu(context)) continue;
    if (context.options.ops.empty() || std::ranges::count(context.options.ops, workload.op) > 0)
      by_last_night[last_night_of(workload.name)].push_back(workload.name);
  }
  std::vector<Names> batches;
  batches.reserve(by_last_night.size());
  for (const auto& [night, names] : by_last_night) batches.push_back(names);
  return batches;
}

struct Slowdown {
  // Tonight's time divided by the baseline's, on the clock where that is largest.
  double ratio = 0;
  std::string details = {};
};

class Bench {
 public:
  Bench(StageContext& context, std::string backend)
      : context_(context), backend_(std::move(backend)) {}

  // Times the workloads, and adds whatever was measured by the deadline to the night's timings.
  void time(const Names& workloads, support::Deadline deadline) {
    if (deadline.has_passed()) return;
    const fs::path file = fs::path(context_.scratch) / fmt::format("bench-{}.json", ++runs_);
    support::Words command{installed("bin/kvassay"),
                           "bench",
                           has_plugin(context_) ? "--plugin" : "--backend",
                           has_plugin(context_) ? context_.options.plugin : backend_,
                           "--filter",
                           filter_for(workloads),
                           "--out",
                           file};
    if (!context_.options.peer.empty() && has_gpu(context_) && !has_plugin(context_))
      command.insert(command.end(), {"--peer", context_.options.peer});
    support::ChildProcess process(command);
    const std::optional<int> status = process.wait_until(deadline);
    process.signal(SIGKILL);
    process.finish();
    const bool is_whole = fs::exists(file);
    if (const fs::path saved = file.string() + (is_whole ? "" : ".partial"); fs::exists(saved))
      add(bench::read_results(support::load(saved)));
    if (status && !is_whole) throw support::CannotRun(process.output());
    if (status) attempted_.insert(workloads.begin(), workloads.end());
  }

  // Returns the slowdowns by workload. Only the kernels under test count, and not the reference or
  // a peer.
  ByName<Slowdown> slowdowns(Verdict verdict = Verdict::kSlower) const {
    const NightSummary& night = context_.night;
    ByName<Slowdown> slowdowns;
    if (!night.baseline) return slowdowns;
    for (const bench::Change& change :
         bench::Comparison::of(*night.baseline, *night.timings, night.threshold).changes) {
      if (!night.timings->is_under_test(change.subject) || change.verdict != verdict ||
          change.new_time < change.old_time)
        continue;
      const double ratio = change.new_time / change.old_time;
      Slowdown& slowdown = slowdowns[change.workload];
      slowdown.ratio = std::max(slowdown.ratio, ratio);
      slowdown.details += fmt::format("by the {} clock, from {} us to {} us: {:+.0f}%\n",
                                      change.clock, support::figure(change.old_time),
                                      support::figure(change.new_time), 100 * (ratio - 1));
    }
    return slowdowns;
  }

  // Whether a run that was asked for the workload came to its end.
  bool has_attempted(const std::string& workload) const { return attempted_.contains(workload); }

  bool has_timed_twice(const std::string& workload) const {
    return timed_twice_.contains(workload);
  }

  NightFinding observation(const std::string& workload, std::string kind, const std::string& what,
                           const std::string& details) const {
    NightFinding finding{
        .record = {.source = std::string(Record::kTiming),
                   .backend = machine_of(*context_.night.timings),
                   .subject = workload,
                   .kind = std::move(kind),
                   .what = what,
                   .details = details,
                   .symptoms = {what},
                   .arguments = "--filter " + support::shell_quoted(filter_for({workload}))},
        .tonight = {.failures = details.empty() ? 0 : 1, .runs = 1}};
    if (has_plugin(context_))
      finding.record.arguments += " --plugin " + support::shell_quoted(context_.options.plugin);
    finding.record.id = id_for(finding.record);
    if (details.empty()) return finding;
    finding.caveats = {finding.record.kind == kSlowdown
                           ? "Its replay command only prints the times. It has no baseline to "
                             "compare them with, so it does not fail."
                           : "It failed among other workloads. Its replay command was not run."};
    return finding;
  }

 private:
  void add(Results results) {
    if (results.rows.empty()) return;
    results.command = "kvassay nightly";
    std::optional<Results>& timings = context_.night.timings;
    if (!timings) return void(timings = std::move(results));
    for (bench::Row& row : results.rows) {
      const auto old = std::ranges::find(timings->rows, row.workload, &bench::Row::workload);
      if (old != timings->rows.end()) timed_twice_.insert(row.workload);
      (old != timings->rows.end() ? *old : timings->rows.emplace_back()) = std::move(row);
    }
  }

  StageContext& context_;
  std::string backend_;
  int runs_ = 0;
  std::set<std::string> timed_twice_;
  std::set<std::string> attempted_;
};

// A known slowdown covers tonight's only if that is not clearly worse. Otherwise a muted 10% would
// hide a kernel that has become ten times as slow.
void observe_speed(StageContext& context, const Bench& bench, const std::string& workload,
                   const Slowdown& slowdown) {
  NightFinding seen = bench.observation(workload, kSlowdown, "it has slowed", slowdown.details);
  seen.record.slowdown = slowdown.ratio;
  bool is_covered = false;
  bool is_id_taken = false;
  for (const Record& old : context.history.records) {
    if (old.kind != kSlowdown || old.backend != seen.record.backend || old.subject != workload ||
        !is_open(old))
      continue;
    Record& known = context.night.findings.emplace_back(seen).record;
    known.id = old.id;
    if (old.slowdown > 0) known.slowdown = old.slowdown;  // The first release did not store it.
    is_covered |= slowdown.ratio <= known.slowdown * (1 + 2 * context.night.threshold);
    is_id_taken |= old.id == seen.record.id;
  }
  if (is_covered) return;
  if (is_id_taken)
    seen.record.id = id_for(seen.record, std::to_string(context.history.last_night()));
  context.night.findings.push_back(std::move(seen));
}

bool has_timed_a_kernel(const bench::Row& row, const Results& results) {
  return std::ranges::any_of(row.timings,
                             [&](const auto& each) { return results.is_under_test(each.subject); });
}

bool is_left_to_triage(StageContext& context, const Stage& stage, const bench::Row& row) {
  const auto tested = std::ranges::find(context.backends, stage.backend, &BackendUnderTest::name);
  const std::vector<bench::Workload> workloads = all_workloads(context);
  const auto workload = std::ranges::find(workloads, row.workload, &bench::Workload::name);
  return tested != context.backends.end() && workload != workloads.end() &&
         enter_workload_check(context, *tested, *workload, row);
}

void judge_rows(StageContext& context, const Bench& bench, Stage& stage) {
  ByName<Slowdown> slowdowns = bench.slowdowns();
  // A change that is within the noise counts neither as a slowdown nor as a fix.
  ByName<Slowdown> doubts = bench.slowdowns(Verdict::kNoisy);
  for (const bench::Row& row : context.night.timings->rows) {
    std::string fault;
    for (const bench::Omission& omission : row.omissions) {
      if (omission.has_failed && context.night.timings->is_under_test(omission.subject)) {
        fault = fuzz::bounded_text(omission.why) + "\n";
      } else {
        context.add_gap({fmt::format("{} of {}", row.workload, omission.subject), omission.why});
      }
    }
    Slowdown slowdown = slowdowns[row.workload];
    if (slowdown.ratio > 0 && !bench.has_timed_twice(row.workload)) {
      context.add_gap({"a second timing of " + row.workload,
                       "the time ran out. The first was slow: " + slowdown.details, true});
      doubts[row.workload] = std::exchange(slowdown, {});
    }
    if (!fault.empty() || slowdown.ratio > 0) {
      ++stage.failed;
    } else if (row.timings.empty()) {
      stage.skip(row.omissions.empty() ? "it was not timed" : row.omissions.front().why);
    } else {
      ++stage.passed;
    }
    const bool was_timed = has_timed_a_kernel(row, *context.night.timings);
    if ((was_timed || !fault.empty()) && !is_left_to_triage(context, stage, row)) {
      context.night.findings.push_back(
          bench.observation(row.workload, "result", "it fails its check", fault));
    }
    if (was_timed && (slowdown.ratio > 0 || !doubts.contains(row.workload)))
      observe_speed(context, bench, row.workload, slowdown);
  }
}

// A workload is lost if it is no longer defined, or was attempted and gave no time. One that --op
// left out, or that had to wait for another night, is excused.
void enter_workloads(StageContext& context, const Bench& bench) {
  Scope& scope = context.scope();
  const std::string part = workloads_part(context);
  for (const bench::Workload& workload : all_workloads(context)) {
    if (!bench.has_attempted(workload.name)) scope.excused.insert(part + "/" + workload.name);
  }
  scope.ran.insert(part);
  if (!context.night.timings) return;
  for (const bench::Row& row : context.night.timings->rows) {
    const Results& results = *context.night.timings;
    const auto is_our_failure = [&](const bench::Omission& omission) {
      return omission.has_failed && results.is_under_test(omission.subject);
    };
    if ((results.has_kernels() ? has_timed_a_kernel(row, results) : !row.timings.empty()) ||
        std::ranges::any_of(row.omissions, is_our_failure))
      scope.ran.insert(part + "/" + row.workload);
  }
}

}  // namespace

void run_benchmarks(StageContext& context, support::Deadline deadline) {
  const auto is_declared = [](const harness::Op* op) { return !op->declaration().empty(); };
  const BackendUnderTest& first = context.backends.front();
  if (first.backend().abilities().interprets_ptx)
    return context.add_gap({"benchmarks", "the PTX machine cannot time kernels"});
  if (has_plugin(context) &&
      (!first.workers.front().is_python_plugin() || std::ranges::none_of(first.ops, is_declared)))
    return context.add_gap({"benchmarks",
                            "they time only kvassay's own kernels, and a Python plug-in's kernels "
                            "for the ops that it declares"});
  context.scope().asked.insert(workloads_part(context));
  context.scope().excused.erase(workloads_part(context));
  if (access(worker_program("bench").c_str(), X_OK) != 0)
    return context.add_gap({"benchmarks", "this build has no " + worker_program("bench").string()});

  if (!has_gpu(context) && !has_plugin(context))
    context.add_gap({"benchmarks of the kernels", "they need the cuda backend"});
  const std::string backend = has_plugin(context) ? first.name
                              : has_gpu(context)  ? harness::kGpuBackend
                                                  : harness::kReferenceBackend;
  context.run_stage("benchmarks", backend, [&](Stage& stage) {
    NightSummary& night = context.night;
    Bench bench(context, stage.backend);
    // The rest of the time is for measuring again what seems to have slowed.
    const support::Deadline first_pass = deadline.within(0.8 * deadline.seconds_left());
    int64_t wanted = 0;
    bool has_broken_down = false;
    for (const Names& batch : batches_of_workloads(context)) {
      wanted += std::ssize(batch);
      try {
        bench.time(batch, first_pass);
      } catch (const support::CannotRun& error) {
        context.add_gap({"benchmarks on " + stage.backend, error.what(), true});
        has_broken_down = true;
      }
    }
    enter_workloads(context, bench);
    if (night.timings) {
      const auto baseline = context.history.baselines.find(machine_of(*night.timings));
      if (baseline != context.history.baselines.end() && !context.options.renews_baseline)
        night.baseline = baseline->second;
      if (night.timings->has_kernels() && baseline == context.history.baselines.end())
        context.add_gap({"the check for slowdowns", "no earlier night has timed this GPU and CPU"});
      Names slowed;
      for (const auto& [workload, slowdown] : bench.slowdowns()) slowed.push_back(workload);
      if (!slowed.empty()) bench.time(slowed, deadline);
      judge_rows(context, bench, stage);
    }
    // Checking one large workload may take longer than a short night has for all of them.
    if (has_plugin(context) && !has_broken_down && !night.timings &&
        context.history.baselines.empty())
      return context.add_gap({"benchmarks on " + stage.backend,
                              "their share of --time was too short to time any workload"});
    if (!has_broken_down) context.note_shortfall(stage, wanted, "workload");
  });
}

}  // namespace kvassay::campaign
