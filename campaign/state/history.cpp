#include "campaign/state/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "bench/comparison.h"
#include "bench/report.h"
#include "campaign/cases/case_storage.h"
#include "campaign/installation.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

constexpr int kQuietNightsOfAFlake = 7;
constexpr size_t kNightsInATrend = 90;

using Seen = std::map<std::string, NightFinding, std::less<>>;  // By id.

bool overlap(const std::set<std::string>& some, const std::set<std::string>& others) {
  return std::ranges::any_of(some, [&](const std::string& each) { return others.contains(each); });
}

// Whether an intermittent fault would surely have shown by now. If its rate has not been measured,
// only time can tell.
bool is_ruled_out(const Cause& cause, int64_t passed_runs, int quiet_nights) {
  return cause.failed_reruns > 0 ? passed_runs >= reruns_to_show(cause)
                                 : quiet_nights >= kQuietNightsOfAFlake;
}

bool is_same_place(const Record& one, const Record& other) {
  const auto place = [](const Record& record) {
    return std::tie(record.source, record.backend, record.subject, record.sanitizer);
  };
  return place(one) == place(other);
}

// Finds the record that a run's finding belongs to. The run has already found it to differ from the
// findings that were open when the run began. So it can only match a fixed finding that is back, or
// one that another shard or run has added in the meantime.
Record* find_record(History& history, const Record& found, int64_t last_known_night) {
  if (Record* record = history.find(found.id)) return record;
  if (found.source != Record::kCase) return nullptr;
  const auto same = std::ranges::find_if(history.records, [&](const Record& old) {
    return is_same_place(old, found) && status_of(old, last_known_night) == Status::kFixed &&
           is_same_fault(old.needs, found.needs);
  });
  return same != history.records.end() ? &*same : nullptr;
}

// The best case to keep is the one that fails most often, and among equals the shortest.
auto worth(const NightFinding& finding) {
  return std::pair(static_cast<double>(finding.tonight.failures) / finding.tonight.runs,
                   -std::ssize(finding.record.case_text));
}

void combine(NightFinding& kept, NightFinding other) {
  if (worth(other) > worth(kept)) std::swap(kept, other);
  if (other.tonight.failures > 0) {
    kept.record.symptoms.merge(other.record.symptoms);
    kept.failing_files.merge(other.failing_files);
    if (kept.record.id != other.record.id) absorb(kept.record.needs, other.record.needs);
  }
  if (kept.record.case_text != other.record.case_text) return;
  kept.tonight.failures += other.tonight.failures;
  kept.tonight.runs += other.tonight.runs;
}

Seen gather(std::vector<NightFinding> observations, History& history, int64_t last_known_night) {
  std::erase_if(observations, [](const NightFinding& each) { return each.tonight.runs == 0; });
  Seen seen;
  for (NightFinding& observation : observations) {
    const Record* record = find_record(history, observation.record, last_known_night);
    if (record == nullptr && observation.tonight.failures == 0) continue;
    if (record == nullptr) {
      Record& added = history.records.emplace_back(observation.record);
      added.history.clear();
      added.muted.clear();
      record = &added;
    }
    const auto [entry, is_first] = seen.try_emplace(record->id, observation);
    if (!is_first) combine(entry->second, std::move(observation));
  }
  return seen;
}

void enter_sighting(Record& record, const NightFinding& seen, int64_t night) {
  const bool has_failed = seen.tonight.failures > 0;
  // A fixed finding is checked every night, and its history would grow for ever.
  if (!has_failed && status_of(record, night - 1) == Status::kFixed) return;
  auto sighting = std::ranges::lower_bound(record.history, night, {}, &Sighting::night);
  if (sighting == record.history.end() || sighting->night != night)
    sighting = record.history.insert(sighting, {night});
  if (!has_failed && sighting->failures > 0) return;  // An earlier merge had more shards.
  sighting->failures = seen.tonight.failures;
  sighting->runs = seen.tonight.runs;
  sighting->is_intermittent = seen.tonight.is_intermittent;
  // A mute that outlasted the fix would hide the next bug.
  if (status_of(record, night) == Status::kFixed) record.muted.clear();
  if (!has_failed) return;

  for (const std::string& symptom : seen.record.symptoms) {
    if (record.symptoms.insert(symptom).second) sighting->symptoms.insert(symptom);
  }
  if (record.history.back().night != night) return;
  record.kind = seen.record.kind;
  record.what = seen.record.what;
  record.cause = seen.record.cause;
  record.needs = seen.record.needs;
  record.is_examined = seen.record.is_examined;
  record.slowdown = seen.record.slowdown;
  record.details = seen.record.details;
  record.arguments = seen.record.arguments;
  record.case_text = seen.record.case_text;
}

std::vector<NightFinding> findings_of(int64_t night, const History& history, Seen seen) {
  std::vector<NightFinding> findings;
  for (Record record : history.records) {
    std::erase_if(record.history, [&](const Sighting& each) { return each.night > night; });
    const bool was_checked = !record.history.empty() && record.history.back().night == night;
    const Status status = status_of(record, night);
    if (status == Status::kFixed && !was_checked) continue;
    NightFinding& finding = findings.emplace_back(std::move(seen[record.id]));
    finding.status = status;
    finding.tonight = was_checked ? record.history.back() : Sighting{night};
    if (finding.is_open() && finding.tonight.failures == 0)
      finding.caveats = {"Its replay command was not run tonight."};
    finding.new_symptoms.clear();
    if (record.history.size() > 1) finding.new_symptoms = finding.tonight.symptoms;
    finding.record = std::move(record);
  }
  std::ranges::sort(findings, {}, [](const NightFinding& finding) {
    return std::tuple(!finding.fails_the_run(), finding.status, finding.record.id);
  });
  return findings;
}

// A baseline's row is replaced only when its kernel is clearly faster, so that small slowdowns add
// up until they show.
void update_baseline(const NightSummary& night, History& history) {
  if (!night.timings) return;
  std::set<std::string> faster;
  bench::Results& baseline = history.baselines[machine_of(*night.timings)];
  for (const bench::Change& change :
       bench::Comparison::of(baseline, *night.timings, night.threshold).changes) {
    if (night.timings->is_under_test(change.subject) && change.clock == bench::kWarm &&
        change.verdict == bench::Change::Verdict::kFaster)
      faster.insert(change.workload);
  }
  std::vector<bench::Row> rows = std::move(baseline.rows);
  if (rows.empty() || !night.baseline) baseline = *night.timings;
  for (const bench::Row& row : night.timings->rows) {
    if (std::ranges::any_of(row.omissions, &bench::Omission::has_failed)) continue;
    const auto old = std::ranges::find(rows, row.workload, &bench::Row::workload);
    if (old == rows.end()) {
      rows.push_back(row);
    } else if (!night.baseline || old->timings.empty() || faster.contains(row.workload)) {
      *old = row;
    } else if (!baseline.plugin.empty()) {
      // A plug-in may gain a kernel, or rename one.
      for (const bench::Timing& timing : row.timings) {
        if (old->find(timing.subject, timing.clock) == nullptr) old->timings.push_back(timing);
      }
    }
  }
  baseline.rows = std::move(rows);
}

std::vector<Scope> scopes_of(const NightSummary& night) {
  std::vector<Scope> scopes(night.runs.size());
  std::ranges::transform(night.runs, scopes.begin(), &Run::scope);
  return scopes;
}

void note_losses(NightSummary& night, const History& history) {
  for (const std::string& part : lost_parts(history.expected, scopes_of(night), night.number)) {
    // A shard may have noted it already.
    if (std::ranges::count(night.gaps, part, &Gap::part) == 0)
      night.gaps.push_back(night.loss_of(part, "it ran on earlier nights, and cannot run tonight"));
  }
}

// Updates the parts of the history that the next night starts from.
void pass_on(const NightSummary& night, History& history) {
  update_baseline(night, history);
  expect_from_now_on(history.expected, scopes_of(night), night.number);
  for (const auto& [name, ledger] : night.ledgers) history.ledgers[name].update(ledger);
  for (const KnownPlugin& plugin : night.plugins) remember(plugin, history.plugins);
}

PastNight digest_of(const NightSummary& night) {
  PastNight past{.number = night.number,
                 .started = std::ranges::min_element(night.runs, {}, &Run::started)->started,
                 .label = night.runs.front().label,
                 .verdict = std::string(night.verdict()),
                 .execs = night.execs(),
                 .open_findings = night.open_findings(),
                 .lines = night.lines(),
                 .lines_reached = night.lines_reached()};
  for (const Run& run : night.runs) past.runs.insert(run.id);
  for (const auto& [name, op] : night.ops) past.saved_inputs += op.saved_inputs;
  if (!night.timings) return past;
  past.machine = machine_of(*night.timings);
  for (const bench::Row& row : night.timings->rows) {
    const bench::Timing* timing = !night.timings->has_kernels()
                                      ? row.find(bench::kReference, bench::kWall)
                                      : bench::Headline::of(row, *night.timings).ours;
    if (timing != nullptr) past.timings[row.workload] = timing->median();
  }
  return past;
}

}  // namespace

Record* History::find(std::string_view id) {
  const auto found = std::ranges::find(records, id, &Record::id);
  return found != records.end() ? &*found : nullptr;
}

std::string machine_of(const bench::Results& results) {
  if (results.gpu.empty()) return results.cpu;
  return fmt::format("{} with {}, {} threads, from {}", results.gpu, results.cpu, results.threads,
                     results.caller);
}

std::string id_for(const Record& record, std::string_view distinction) {
  const std::string identity = fmt::format(
      "{}\n{}\n{}\n{}\n{}{}", record.source, record.backend, record.sanitizer, record.title(),
      record.source == Record::kCase ? record.case_text : "", distinction);
  return fmt::format("{}-{}", support::slug(record.subject), digest(identity).substr(0, 8));
}

Status status_of(const Record& record, int64_t night) {
  std::optional<Status> status;
  bool is_fitful = false;
  bool is_announced = false;  // A night has called it new or back again since it was last fixed.
  bool was_fixed = false;
  int quiet_nights = 0;
  int64_t quiet_runs = 0;
  int64_t last_night = 0;
  for (const Sighting& sighting : record.history) {
    if (sighting.night > night) break;
    last_night = sighting.night;
    if (sighting.failures == 0) {
      quiet_runs += sighting.runs;
      ++quiet_nights;
      const bool may_lurk = is_fitful && !is_ruled_out(record.needs, quiet_runs, quiet_nights);
      status = may_lurk ? Status::kFlaky : Status::kFixed;
      is_fitful = may_lurk;
      if (status == Status::kFixed) was_fixed |= std::exchange(is_announced, false);
      continue;
    }
    quiet_nights = 0;
    quiet_runs = 0;
    is_fitful = sighting.is_intermittent || sighting.failures < sighting.runs;
    if (is_announced) {
      status = is_fitful ? Status::kFlaky : Status::kKnown;
    } else {
      status = was_fixed ? Status::kBackAgain : Status::kNew;
      is_announced = true;
    }
  }
  if (last_night < night && (status == Status::kNew || status == Status::kBackAgain))
    return is_fitful ? Status::kFlaky : Status::kKnown;
  return status.value_or(Status::kFixed);
}

bool is_open(const Record& record) { return status_of(record, INT64_MAX) != Status::kFixed; }

std::string replay_command(const Record& record, std::string_view kvassay,
                           const std::string& file) {
  if (record.source == Record::kTiming)
    return fmt::format("{} bench {}", kvassay, record.arguments);
  if (record.source == Record::kProperty) {
    return fmt::format("RC_PARAMS={} {} --gtest_filter={}", support::shell_quoted(record.arguments),
                       support::shell_quoted(properties_program(record.backend).string()),
                       support::shell_quoted(record.subject));
  }
  return fmt::format("{} replay {} {}", kvassay, record.arguments,
                     support::shell_quoted(file.starts_with('-') ? "./" + file : file));
}

void judge(NightSummary& night, History& history) {
  std::set<std::string> runs;
  for (const Run& run : night.runs) runs.insert(run.id);
  auto entry = std::ranges::find_if(
      history.nights, [&](const PastNight& past) { return overlap(past.runs, runs); });
  if (entry == history.nights.end())
    entry = history.nights.insert(entry, {history.last_night() + 1});
  night.number = entry->number;
  note_losses(night, history);

  // Runs that the history has already recorded are not recorded again.
  const bool has_news = !std::ranges::includes(entry->runs, runs);
  const int64_t last_known_night =
      std::ranges::max_element(night.runs, {}, &Run::last_known_night)->last_known_night;
  Seen seen =
      gather(std::move(night.findings), history, std::min(last_known_night, night.number - 1));
  for (const auto& [id, finding] : seen) {
    if (has_news) enter_sighting(*history.find(id), finding, night.number);
  }
  night.findings = findings_of(night.number, history, std::move(seen));
  if (has_news) {
    runs.merge(entry->runs);
    *entry = digest_of(night);
    entry->runs = runs;
    if (entry + 1 == history.nights.end()) pass_on(night, history);
  }
  const auto count = std::min<ptrdiff_t>(entry + 1 - history.nights.begin(), kNightsInATrend);
  night.trend.assign(entry + 1 - count, entry + 1);
}

}  // namespace kvassay::campaign
