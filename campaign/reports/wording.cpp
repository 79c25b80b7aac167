#include "campaign/reports/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "harness/specs/backend_abilities.h"
#include "support/text.h"

namespace kvassay::campaign::report {
namespace {

std::string distinct(const std::vector<Run>& runs, std::string Run::* field) {
  std::set<std::string> values;
  for (const Run& run : runs) values.insert(run.*field);
  values.erase("");
  return fmt::to_string(fmt::join(values, ", "));
}

std::string start_of(const std::vector<Run>& runs) {
  if (runs.empty()) return "";
  const std::string& time = std::ranges::min_element(runs, {}, &Run::started)->started;
  const bool is_iso = time.size() == 20 && time[10] == 'T' && time.back() == 'Z';
  return is_iso ? fmt::format("{} {} UTC", time.substr(0, 10), time.substr(11, 5)) : time;
}

std::string shards_of(const std::vector<Run>& runs) {
  std::set<int64_t> present;
  int64_t planned = 1;
  for (const Run& run : runs) {
    present.insert(run.shard);
    planned = std::max(planned, run.shards);
  }
  if (planned == 1) return "";
  if (std::ssize(present) == planned) return fmt::format("all {}", planned);
  return fmt::format("only {} (of {})", fmt::join(present, ", "), planned);
}

}  // namespace

std::string duration(double seconds) {
  if (seconds < 9.95) return fmt::format("{:.1f} s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string percent(int64_t part, int64_t whole) {
  if (whole <= 0) return "";
  const double tenths = std::floor(1000.0 * static_cast<double>(part) / static_cast<double>(whole));
  return part == whole ? "100%" : fmt::format("{:.1f}%", tenths / 10);
}

bool is_muted(const NightFinding& finding) {
  return !finding.record.muted.empty() && finding.status != Status::kFixed;
}

std::string standing(const NightFinding& finding) {
  return fmt::format("{}{}", status_name(finding.status), is_muted(finding) ? ", muted" : "");
}

std::string outcome(const Sighting& sighting) {
  if (sighting.runs == 0) return "not checked";
  return fmt::format("failed {} of {}", support::with_commas(sighting.failures),
                     support::counted(sighting.runs, "run"));
}

std::string outcome_tonight(const NightFinding& finding) {
  return outcome(finding.tonight) + (finding.tonight.runs == 0 ? " tonight" : "");
}

std::string new_symptoms(const NightFinding& finding) {
  if (finding.new_symptoms.empty()) return "";
  return fmt::format("Now also seen as: {}", fmt::join(finding.new_symptoms, "; "));
}

std::vector<std::string> remarks(const NightFinding& finding) {
  constexpr size_t kMostFiles = 3;
  std::vector<std::string> sentences;
  if (!finding.new_symptoms.empty()) sentences.push_back(new_symptoms(finding));
  std::vector<std::string> files(finding.failing_files.begin(), finding.failing_files.end());
  if (files.size() > kMostFiles) {
    files.resize(kMostFiles);
    files.emplace_back("and others");
  }
  if (!files.empty()) sentences.push_back(fmt::format("Failing: {}", fmt::join(files, ", ")));
  sentences.insert(sentences.end(), finding.caveats.begin(), finding.caveats.end());
  return sentences;
}

std::vector<Fact> setting(const NightSummary& night) {
  std::string devices;
  for (const auto& [backend, names] : night.devices)
    devices +=
        fmt::format("{}{}: {}", devices.empty() ? "" : "; ", backend, fmt::join(names, ", "));
  std::vector<Fact> facts{{"Label", distinct(night.runs, &Run::label)},
                          {"Started", start_of(night.runs)},
                          {"Took", night.runs.empty() ? "" : duration(night.seconds())},
                          {"Shards", shards_of(night.runs)},
                          {"Devices", devices}};
  std::erase_if(facts, [](const Fact& fact) { return fact.value.empty(); });
  return facts;
}

std::string emulator_caveat(const NightSummary& night) {
  bool has_emulator = false;
  bool has_other_kernels = false;
  for (const auto& [backend, devices] : night.devices) {
    const harness::BackendAbilities abilities = harness::abilities_of(backend);
    has_emulator |= abilities.is_emulated;
    has_other_kernels |= !abilities.is_emulated && !abilities.is_reference;
  }
  return has_emulator && !has_other_kernels
             ? "The kernels were tested on the emulator only. An emulator pass is not a GPU pass."
             : "";
}

support::Table stage_table(const NightSummary& night) {
  support::Table table{{"Stage", "Backend", "Passed", "Failed", "Skipped", "Time"}};
  for (const Stage& stage : night.stages) {
    table.push_back({stage.name, stage.backend, support::with_commas(stage.passed),
                     support::with_commas(stage.failed), support::with_commas(stage.skipped),
                     duration(stage.seconds)});
  }
  return table;
}

support::Table skip_table(const NightSummary& night) {
  std::multimap<int64_t, std::vector<std::string>, std::greater<>> rows;
  for (const Stage& stage : night.stages) {
    for (const auto& [reason, count] : stage.skips)
      rows.insert({count, {stage.name, stage.backend, reason, support::with_commas(count)}});
  }
  if (rows.empty()) return {};
  support::Table table{{"Stage", "Backend", "Skipped, because", "Cases"}};
  for (auto& [count, row] : rows) table.push_back(std::move(row));
  return table;
}

std::vector<Gap> breakdowns_first(const NightSummary& night) {
  std::vector<Gap> gaps;
  for (const bool is_breakdown : {true, false}) {
    for (const Gap& gap : night.gaps) {
      if (gap.is_breakdown == is_breakdown) gaps.push_back(gap);
    }
  }
  return gaps;
}

}  // namespace kvassay::campaign::report
